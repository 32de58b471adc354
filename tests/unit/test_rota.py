import random
from collections import Counter

import pytest

from truthprof.fleet.census import Member
from truthprof.fleet.rota import Rota

BUDGET = 0.002


def simulate(lives, costs, seconds, seed):
    """By process, the time that it is estimated to have lived, and the time that was taken from it."""
    rota, members = Rota(BUDGET, 10, random.Random(seed)), [Member(None, {}) for _ in lives]
    estimated, taken, known, now = Counter(), Counter(), [], 0.0
    while now < seconds:
        tickets = list(rota.next_slot(known))
        for _ in range(steps := round(rota.slot_length / 0.25)):
            before, known = known, [m for m, (start, end) in zip(members, lives, strict=True) if start <= now < end]
            if rota.is_outgrown(known):
                break
            tickets += filter(None, (rota.admit(member) for member in known if member not in before))
            for ticket in tickets:
                estimated[members.index(ticket.member)] += 0.25 * (ticket.member in known) / ticket.chance
            now += 0.25
        for ticket in tickets if steps else []:
            fixed, each = costs[number := members.index(ticket.member)]
            rota.charge(ticket.member, spent := fixed + each * ticket.ticks, ticket.ticks)
            taken[number] += spent
    return estimated, taken


def test_every_process_gets_its_true_weight_however_it_comes_and_whatever_it_costs():
    lives = [(0, 60), (0, 60), (3, 7), (12, 13.5), (25, 60), *[(20, 31)] * 8]
    costs = [(0.001, 1e-4), (0.05, 1e-3), *[(0.001, 1e-4)] * 11]
    runs = [simulate(lives, costs, 60, seed)[0] for seed in range(400)]
    for number, (start, end) in enumerate(lives):
        values = [run[number] for run in runs]
        mean = sum(values) / len(values)
        error = (sum((value - mean) ** 2 for value in values)) ** 0.5 / len(values)
        assert mean == pytest.approx(end - start, abs=4 * error + 1e-6) and error < 0.15 * (end - start)


@pytest.mark.parametrize("count", [1, 3, 50])
@pytest.mark.parametrize("cost", [(0.001, 2e-4), (0.004, 1e-3), (0.2, 5e-3)])
def test_the_budget_is_kept_and_used(count, cost):
    _, taken = simulate([(0, 5000)] * count, [cost] * count, 5000 if count < 50 else 2000, seed=1)
    allowed = BUDGET * (5000 if count < 50 else 2000) * min(count, 5)
    assert 0.5 * allowed < taken.total() <= allowed + count * (cost[0] + 100 * cost[1])


def test_the_first_round_has_a_turn_for_each_however_short_it_is():
    members = [Member(None, {}) for _ in range(5)]
    for seed in range(20):
        rota = Rota(BUDGET, 0.5, random.Random(seed))
        assert rota.next_slot([]) == []
        assert Counter(ticket.member for _ in members for ticket in rota.next_slot(members)) == Counter(members)
