"""A class's files as the platforms deliver them, and the files that grading writes."""

import csv
import io
import shutil
import zipfile
from pathlib import Path

import pytest

from nnlab.errors import InputError
from nnlab.teaching.submitted_files import read_submitted_file
from tests.support.components import PLUGINS
from tests.support.files import ROOT, write_file

QUIZ = 'title = "Quiz"\n[parts.quiz]\nkind = "questions"\npoints = 5\nlessons = ["perceptron"]'
CORRECT = f'perceptron = "{PLUGINS.get_lesson("perceptron").question.answer}"'
INCORRECT = 'perceptron = "no such choice"'


def create_zip(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def read_rows(path="grades.csv"):
    return list(csv.reader(Path(path).read_text("utf-8").splitlines()))


@pytest.fixture(autouse=True)
def quiz(home):
    write_file("quiz.toml", QUIZ)


def test_canvas_download_gives_one_importable_row_for_each_student(cli):
    members = {
        "student1_11_501_answers-1.toml": CORRECT,
        "student1_11_502_notes.txt": "",
        "student2_LATE_22_503_work.zip": create_zip({"work/answers.toml": CORRECT}),
        "student3_33_504_answers.toml": INCORRECT,
        "student4_44_505_work.zip": b"damaged",
        "student5_55_506_work.zip": create_zip({"../answers.toml": CORRECT}),
    }
    write_file("in.zip", create_zip(members))
    cli("grade quiz.toml in.zip")
    header, *rows = read_rows()
    assert header == ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "Quiz"]
    assert {row[1]: float(row[5]) for row in rows} == {"11": 5, "22": 5, "33": 0, "44": 0, "55": 0}
    assert "corrupt archive" in Path("grades-feedback/44.txt").read_text()
    assert "5 of 5" in Path("grades-feedback/11.txt").read_text()
    assert len(read_rows("grades-details.csv")) == 6


def test_moodle_download_gives_a_grading_worksheet(cli):
    members = {
        "Student One_7_assignsubmission_file_/answers.toml": CORRECT,
        "=Student Two_8_assignsubmission_file/work.zip": create_zip({"ANSWERS.toml": INCORRECT}),
        "Student Three_9_assignsubmission_file_answers.toml": CORRECT,
        "__MACOSX/metadata": "",
    }
    write_file("in.zip", create_zip(members))
    cli("grade quiz.toml in.zip")
    header, *rows = read_rows()
    assert {"Identifier", "Grade", "Last modified (grade)"} <= set(header)
    assert [(row[0], row[1], float(row[2])) for row in rows] == [
        ("Participant 8", "'=Student Two", 0),
        ("Participant 7", "Student One", 5),
        ("Participant 9", "Student Three", 5),
    ]


def test_student_sees_the_feedback_that_the_teacher_gets(cli):
    write_file("in/student-1/answers.toml", INCORRECT)
    own_result = cli("grade quiz.toml in/student-1", code=1).stdout
    assert not Path("grades.csv").exists()
    cli("grade quiz.toml in")
    assert own_result == Path("grades-feedback/student-1.txt").read_text()


def test_only_its_own_unedited_files_are_replaced(cli):
    write_file("in/student-1/answers.toml", CORRECT)
    write_file("in/student-2/answers.toml", CORRECT)
    write_file("grades.csv", "mine")
    cli("grade quiz.toml in")
    cli.assert_usage_error("grade quiz.toml in --out grades.csv")
    assert Path("grades.csv").read_text() == "mine"

    shutil.rmtree("in/student-2")
    cli("grade quiz.toml in --out grades-2.csv")
    assert len(read_rows("grades-2.csv")) == 2
    assert not Path("grades-2-feedback/student-2.txt").exists()
    write_file("grades-2-feedback/student-1.txt", "A comment by the teacher")
    cli.assert_usage_error("grade quiz.toml in --out grades-2.csv")


def test_linked_directories_are_searched_for_runs_and_archives_are_extracted(cli):
    cli("run --hidden 2 --epochs 1 --out external/run")
    shutil.make_archive("in/archive", "gztar", "external")
    Path("in/linked").symlink_to(Path("external").absolute())
    archive, linked = cli.run_json("grade", ROOT / "docs/examples/digits.toml", "in")["grades"]
    assert (archive["submission"], linked["submission"]) == ("archive", "linked/run")
    assert archive["score"] == linked["score"] > 0


def test_linked_or_ambiguous_file_is_rejected():
    write_file("solution.py", "")
    write_file("in/a/dense.py", "")
    write_file("in/b/dense (1).py", "")
    Path("in/relu.py").symlink_to(Path("solution.py").absolute())
    with pytest.raises(InputError, match="link"):
        read_submitted_file(Path("in"), "relu.py")
    with pytest.raises(InputError, match=r"more than one dense\.py"):
        read_submitted_file(Path("in"), "dense.py")


@pytest.mark.parametrize("name", ["Max-Pool.py", "max_pool.py", "max-pool-2.py", "max-pool.py.txt"])
def test_renamed_file_is_found(name):
    write_file(f"in/{name}", "source")
    assert read_submitted_file(Path("in"), "max-pool.py") == b"source"


def test_original_file_is_preferred_to_its_importable_copy():
    write_file("in/max-pool.py", "original")
    write_file("in/max_pool.py", "copy")
    assert read_submitted_file(Path("in"), "max-pool.py") == b"original"


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("my_relu.py", "If my_relu.py is that file"),
        ("work.rar", "work.rar cannot be extracted"),
        ("dense.py", r"has no relu\.py\.$"),
    ],
)
def test_missing_file_error_names_the_probable_file(name, hint):
    write_file(f"in/{name}", "")
    with pytest.raises(InputError, match=hint):
        read_submitted_file(Path("in"), "relu.py")


def test_files_of_no_student_are_reported(cli):
    write_file("in/student-1/answers.toml", CORRECT)
    write_file("in/student-2.rar", "")
    assert "student-2.rar" in cli("grade quiz.toml in").stderr


def test_files_one_directory_down_also_get_their_feedback(cli):
    write_file("mine/homework/answers.toml", INCORRECT)
    assert "not one of the choices" in cli("grade quiz.toml mine").stdout


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("quiz.toml in", "one student's files: answers.toml"),
        ("quiz.toml inn", "no directory or archive inn"),
        ("in quiz.toml", "Pass the assignment first"),
    ],
)
def test_incorrect_path_is_usage_error(cli, arguments, hint):
    Path("in").mkdir()
    assert hint in cli.assert_usage_error(f"grade {arguments}")
