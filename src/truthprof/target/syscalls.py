"""The system calls that a thread can wait in: their numbers, why each waits, and which argument says for what."""

import os
from typing import Literal, NamedTuple

from truthprof.model.vocabulary import Cause

Subject = Literal["", "descriptor", "path", "second path", "poll", "select", "child", "child by id", "futex"]


class Call(NamedTuple):
    name: str
    cause: Cause
    subject: Subject


#: Each with its number on x86-64 and on aarch64.
CALLS: dict[tuple[Cause, Subject], dict[str, tuple[int, int | None]]] = {
    (Cause.IO, "descriptor"): {
        "read": (0, 63), "write": (1, 64), "close": (3, 57), "ioctl": (16, 29), "pread64": (17, 67),
        "pwrite64": (18, 68), "readv": (19, 65), "writev": (20, 66), "sendfile": (40, 71), "connect": (42, 203),
        "sendto": (44, 206), "recvfrom": (45, 207), "sendmsg": (46, 211), "recvmsg": (47, 212), "fsync": (74, 82),
        "fdatasync": (75, 83), "ftruncate": (77, 46), "getdents64": (217, 61), "splice": (275, 76),
        "fallocate": (285, 47), "preadv": (295, 69), "pwritev": (296, 70), "recvmmsg": (299, 243),
        "sendmmsg": (307, 269), "copy_file_range": (326, 285), "preadv2": (327, 286), "pwritev2": (328, 287),
    },
    (Cause.IO, "path"): {
        "open": (2, None), "stat": (4, None), "lstat": (6, None), "execve": (59, 221), "rename": (82, None),
        "mkdir": (83, None), "rmdir": (84, None), "unlink": (87, None),
    },
    (Cause.IO, "second path"): {
        "openat": (257, 56), "mkdirat": (258, 34), "newfstatat": (262, 79), "unlinkat": (263, 35),
        "renameat": (264, 38), "statx": (332, 291),
    },
    (Cause.IO, "poll"): {"poll": (7, None), "ppoll": (271, 73)},
    (Cause.IO, "select"): {"select": (23, None), "pselect6": (270, 72)},
    (Cause.IO, ""): {
        "mmap": (9, 222), "munmap": (11, 215), "msync": (26, 227), "sync": (162, 81), "io_getevents": (208, 4),
        "io_uring_enter": (426, 426),
    },
    (Cause.POLL, "descriptor"): {"accept": (43, 202), "accept4": (288, 242)},
    (Cause.POLL, ""): {"epoll_wait": (232, None), "epoll_pwait": (281, 22), "epoll_pwait2": (441, 441)},
    (Cause.LOCK, "descriptor"): {"fcntl": (72, 25), "flock": (73, 32)},
    (Cause.SLEEP, ""): {
        "nanosleep": (35, 101), "clone": (56, 220), "vfork": (58, None), "restart_syscall": (219, 128),
        "clock_nanosleep": (230, 115), "clone3": (435, 435),
    },
    (Cause.SLEEP, "child"): {"wait4": (61, 260)},
    (Cause.SLEEP, "child by id"): {"waitid": (247, 95)},
    (Cause.IDLE, "futex"): {"futex": (202, 98)},
    (Cause.IDLE, ""): {
        "pause": (34, None), "semop": (65, 193), "msgrcv": (70, 188), "rt_sigtimedwait": (128, 137),
        "rt_sigsuspend": (130, 133), "semtimedop": (220, 192), "futex_waitv": (449, 449),
    },
}  # fmt: skip


def calls_by_number() -> dict[int | None, Call]:
    column = os.uname().machine == "aarch64"
    return {numbers[column]: Call(name, *kind) for kind, calls in CALLS.items() for name, numbers in calls.items()}
