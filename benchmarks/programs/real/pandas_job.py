"""Parses, joins, groups and writes a table."""

import io
import sys

import numpy as np
import pandas as pd

chance = np.random.default_rng(1)
customers = pd.DataFrame({"customer": range(1000), "region": chance.choice(list("NESW"), 1000)})
for _ in range(round(10 * float(sys.argv[1]))):
    orders = pd.DataFrame({"customer": chance.integers(1000, size=20_000), "amount": chance.random(20_000)})
    orders = pd.read_csv(io.StringIO(orders.to_csv(index=False))).merge(customers, on="customer")
    orders.groupby(["region", "customer"]).amount.agg(["sum", "median"]).unstack(0).rolling(5).mean().to_json()
