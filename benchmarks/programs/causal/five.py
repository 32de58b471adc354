"""Five candidates, at about 100 units of progress a second."""

from concurrent.futures import ThreadPoolExecutor

from _edits import compute, done, left, wait


def query():
    wait(4.2 * left("query"))


def render():
    compute(2.8 * left("render"))


def store():
    wait(1.6 * left("store"))


def parse():
    compute(0.8 * left("parse"))


def log():
    wait(6 * left("log"))


with ThreadPoolExecutor(1) as pool:
    while True:
        logged = pool.submit(log)
        query()
        render()
        store()
        parse()
        logged.result()
        done()
