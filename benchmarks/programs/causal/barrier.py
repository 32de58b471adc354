"""Two threads meet after each round: one takes 12 ms, and the other 5."""

import threading

from _edits import done, forever, left, wait

meeting = threading.Barrier(2)


def long_branch():
    wait(12 * left("long_branch"))


def short_branch():
    wait(5 * left("short_branch"))


forever(lambda: (short_branch(), meeting.wait(), done()), lambda: (long_branch(), meeting.wait()))
