"""The hottest code is in a thread that nothing waits for. It holds the GIL whenever it can."""

from _edits import compute, done, forever, left, wait


def housekeeping():
    compute(2 * left("housekeeping"))


def serve():
    wait(6 * left("serve"))


forever(lambda: (serve(), done()), housekeeping)
