"""Two threads compute, and then meet. Without a GIL, only the longer matters."""

import threading

from _edits import compute, done, forever, left

meeting = threading.Barrier(2)


def large_half():
    compute(10 * left("large_half"))


def small_half():
    compute(4 * left("small_half"))


forever(lambda: (small_half(), meeting.wait(), done()), lambda: (large_half(), meeting.wait()))
