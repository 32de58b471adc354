"""NumPy work with several hot native functions: arrays.py ROUNDS."""

import sys

import numpy as np

chance = np.random.default_rng(0)
values, matrix, places = chance.random(100_000), chance.random((300, 300)), chance.integers(100_000, size=100_000)
out = np.empty_like(values)
for _ in range(int(sys.argv[1])):
    np.sort(values[:20_000], kind="stable")
    np.sin(values, out=out)
    np.cumsum(values, out=out)
    np.take(values, places, out=out)
    matrix @ matrix
    chance.standard_normal(out=out)
