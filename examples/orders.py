"""A small program with three costs to find: a linear search, a library call, and a wait."""

import random
import time
from datetime import datetime

CUSTOMERS = [f"customer-{number}" for number in range(4000)]


def fetch_page():
    time.sleep(0.02)
    return [(random.choice(CUSTOMERS), f"2024-03-{random.randint(1, 28):02}") for _ in range(1500)]


def count_weekend_orders(orders):
    count = 0
    for customer, day in orders:
        if customer in CUSTOMERS:
            count += datetime.strptime(day, "%Y-%m-%d").weekday() >= 5
    return count


print(sum(count_weekend_orders(fetch_page()) for _ in range(30)), "weekend orders")
