"""Computes for as many steps as it is told."""

import sys


def churn(steps):
    total = 0
    for step in range(steps):
        total = (total + step * step) % 1009
    return total


churn(int(sys.argv[1]))
