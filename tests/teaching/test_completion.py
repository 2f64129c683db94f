import pytest

from nnlab import InputError
from nnlab.teaching.completion import (
    mark_lesson_completed,
    parse_answers,
    read_answers,
    read_completed_lessons,
    record_answer,
)
from tests.support.files import write_file


def test_completed_lessons_are_appended_to_stored_progress(home):
    write_file(home / "lessons-done.txt", "nand\n")
    mark_lesson_completed("two words")
    assert read_completed_lessons() == {"nand", "two words"}


def test_unusable_home_directory_is_ignored(home):
    write_file(home, "a regular file")
    mark_lesson_completed("nand")
    record_answer("nand", "a")
    assert read_completed_lessons() == set()


def test_first_answer_to_each_lesson_is_kept(home):
    write_file(home / "answers.toml", 'nand = "first"')
    record_answer("nand", "second")
    record_answer("two.words", 'σ("z")\n')
    expected = {"nand": "first", "two.words": 'σ("z")\n'}
    assert parse_answers((home / "answers.toml").read_bytes()) == expected


@pytest.mark.parametrize("content", [b"nand =", b"nand = 1", b"[nand]", b'nand = "\xff"'])
def test_invalid_answers_are_rejected(content):
    with pytest.raises(InputError, match="--answers"):
        parse_answers(content)


def test_invalid_answers_file_is_reported_and_not_modified(home):
    write_file(home / "answers.toml", "nand =")
    record_answer("sigmoid", "a")
    assert (home / "answers.toml").read_text() == "nand ="
    with pytest.raises(InputError, match="Fix or delete"):
        read_answers()
