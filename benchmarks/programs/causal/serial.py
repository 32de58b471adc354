"""One thread computes and sleeps by turns."""

from _edits import compute, done, left, wait


def parse():
    compute(4 * left("parse"))


def fetch():
    wait(3 * left("fetch"))


while True:
    parse()
    fetch()
    compute(2)
    done()
