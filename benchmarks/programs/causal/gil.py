"""Three threads fight for the GIL, so their sleeps cost nothing."""

from _edits import compute, done, forever, left, wait


def render():
    compute(3 * left("render"))


def send():
    wait(2 * left("send"))


forever(*[lambda: (render(), compute(4), send(), done())] * 3)
