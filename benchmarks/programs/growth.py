"""Functions whose work grows as known powers of the size, after a constant start. Usage: growth.py SIZE"""

import sys
import time

EXPONENTS = {"linear": 1, "after_set_up": 1, "quadratic": 2, "hidden": 2, "cubic": 3}


def set_up():
    time.sleep(0.02)


def linear(n):
    total = 0
    for _ in range(n):
        for step in range(2000):
            total ^= step


def after_set_up(n):
    total = 0
    time.sleep(0.02)
    for _ in range(n):
        for step in range(4000):
            total ^= step


def quadratic(n):
    total = 0
    for _ in range(5 * n):
        for _ in range(n // 50):
            for step in range(50):  # Small numbers take no allocation, whatever the size.
                total ^= step


def hidden(n):
    seen = list(range(6 * n))
    for wanted in range(6 * n):
        assert wanted in seen


def pair():
    pass


def cubic(n):
    side = range(n // 5)
    for _ in side:
        for _ in side:
            pair()
            for step in side:
                step ^= 1


def main(n):
    set_up()
    linear(n)
    after_set_up(n)
    quadratic(n)
    hidden(n)
    cubic(n)


if __name__ == "__main__":
    main(int(sys.argv[1]))
