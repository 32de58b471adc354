"""Copies a nested list, over and over, with up to 5,000 frames on the stack."""

import copy
import sys

sys.setrecursionlimit(6000)
nest = []
for level in range(2500):
    nest = [level, str(level), nest]
for _ in range(int(300 * float(sys.argv[1]))):
    copy.deepcopy(nest)
