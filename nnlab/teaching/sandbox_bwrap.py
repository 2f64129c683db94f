"""The confinement of a student's code: bubblewrap's arguments and the seccomp filter."""

import errno
import platform
import struct
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np

PYTHON = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
RUNNER = Path(__file__).resolve().with_name("sandbox_runner.py")
NUMPY = Path(np.__file__).parent.resolve()
_LIB_NAMES = ("lib", "lib64")

# machine: (index in the pairs below, AUDIT_ARCH_* of linux/audit.h)
ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_DENIED_SYSCALLS = {
    # RLIMIT_NPROC does not apply to root, and each process would have its own memory limit.
    "clone": (56, 220),
    "clone3": (435, 435),
    "fork": (57, None),
    "vfork": (58, None),
    # These allocate memory or disk space that RLIMIT_AS and RLIMIT_FSIZE do not count.
    "fallocate": (285, 47),
    "ioctl": (16, 29),  # FS_IOC_RESVSP is fallocate; CPython falls back to fcntl on EACCES
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "mq_open": (240, 180),
    "msgget": (68, 186),
    "semget": (64, 190),
    "shmget": (29, 194),
    "socketpair": (53, 199),
    # These reach the network, another process or kernel interfaces that NumPy does not need.
    "add_key": (248, 217),
    "bpf": (321, 280),
    "io_uring_setup": (425, 425),
    "keyctl": (250, 219),
    "pidfd_getfd": (438, 438),
    "process_vm_writev": (311, 271),
    "ptrace": (101, 117),
    "request_key": (249, 218),
    "socket": (41, 198),
    "unshare": (272, 97),
}


def build_seccomp_filter() -> bytes:
    """Return a classic BPF program that fails the denied system calls with EACCES."""
    index, architecture = ARCHITECTURES[platform.machine()]
    load, jump_if_equal, jump_if_at_least, return_ = 0x20, 0x15, 0x35, 0x06
    allow, deny = (return_, 0, 0, 0x7FFF0000), (return_, 0, 0, 0x00050000 | errno.EACCES)
    # An instruction is (opcode, offset if true, offset if false, operand).
    program = [(load, 0, 0, 4), (jump_if_equal, 1, 0, architecture), deny]
    program += [(load, 0, 0, 0), (jump_if_at_least, 0, 1, 0x40000000), deny]  # the x32 ABI
    for numbers in _DENIED_SYSCALLS.values():
        if (number := numbers[index]) is not None:
            program += [(jump_if_equal, 0, 1, number), deny]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, allow])


def build_bwrap_arguments(seccomp_descriptor: int, mounts: Mapping[str, Path]) -> list[str]:
    """Return the options that expose only system libraries, the interpreter, NumPy and `mounts`."""
    prefix = Path(sys.base_prefix).resolve()
    libraries = [root / name for root in (Path("/"), Path("/usr"), prefix) for name in _LIB_NAMES]
    hidden = [path for root in libraries for path in root.glob("python*/*-packages")]
    package = RUNNER.parents[1]  # nnlab holds the reference solutions
    for root in libraries:
        if package.is_relative_to(root.resolve()):
            path = root / package.relative_to(root.resolve())
            if not any(path.is_relative_to(directory) for directory in hidden):
                hidden.append(path)

    arguments = ["--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534"]
    arguments += ["--cap-drop", "ALL", "--new-session", "--die-with-parent"]
    arguments += ["--seccomp", str(seccomp_descriptor)]
    for path in [*libraries, Path("/etc/ld.so.cache"), Path("/etc/alternatives")]:
        arguments += ["--ro-bind-try", str(path), str(path)]
    for path in hidden:
        arguments += ["--tmpfs", str(path)]
    for path in (PYTHON, RUNNER, NUMPY, NUMPY.with_name("numpy.libs")):
        arguments += ["--ro-bind-try", str(path), str(path)]
    for destination, path in mounts.items():
        arguments += ["--ro-bind-try", str(path), destination]
    # Nothing is writable, and there is no /dev: under root, chmod would change the host's nodes.
    for path in [*hidden, Path("/")]:
        arguments += ["--remount-ro", str(path)]
    # Without /proc, the dynamic loader cannot expand $ORIGIN in the interpreter's RPATH.
    return [*arguments, "--setenv", "LD_LIBRARY_PATH", str(prefix / "lib"), "--chdir", "/"]
