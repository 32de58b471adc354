"""Work locked to a 1 ms period, as in a control loop. A sampler with a fixed rate keeps seeing one phase."""

from _clock import now, race

PERIOD, TURN = 0.001, 0.0003


def first() -> None:
    while now() % PERIOD < TURN:
        pass


def second() -> None:
    while now() % PERIOD >= TURN:
        pass


race(first, second, in_order=True)
