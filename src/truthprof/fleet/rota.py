"""Decides whom to watch when, and how closely, so that each keeps its budget and its weights stay unbiased.

Time is cut into rounds, and each round into slots. Every process gets one slot of each round at random. So at any time
each has the same known chance of being watched, whatever it or the others do.
"""

import math
import random
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from truthprof.fleet.census import Member
from truthprof.model.profile import CELLS
from truthprof.record.pace import PROBE_SHARE

#: The sampler may take this many budgets of one CPU, however many processes there are.
_BUDGETS_IN_ALL = 5
#: Seconds for a sample, until it has been measured; and the share of an allowance that is planned for.
_FIRST_GUESS, _HEADROOM = 300e-6, 0.85
_HIGHEST_RATE, _FEWEST_TICKS, _LEAST_CHANCE = 200, 10, 0.001
#: A slot is at least this share of the shortest round. With more processes, rounds grow longer.
_SHORTEST_SLOT = 0.1


class Ticket(NamedTuple):
    """One process's part in one slot."""

    member: Member
    #: With which it came to be watched just then.
    chance: float
    cell: int
    ticks: int


@dataclass
class _Account:
    #: Seconds: for each tick of a turn, with its start and end; and taken beyond the budget so far.
    cost: float = _FIRST_GUESS
    debt: float = 0.0
    cell: int = 0
    rounds: int = 0


class Rota:
    def __init__(self, budget: float, shortest_round: float, chance: random.Random) -> None:
        #: Seconds.
        self.slot_length = shortest_round
        self._budget, self._shortest_round, self._chance = budget, shortest_round, chance
        self._accounts: dict[Member, _Account] = {}
        self._slots: list[list[Ticket]] = []
        self._slot = self._rounds = 0

    def next_slot(self, members: Collection[Member]) -> list[Ticket]:
        self._slot += 1
        if self._slot >= len(self._slots) or self.is_outgrown(members):
            self._begin_round(members)
        return self._slots[self._slot]

    def is_outgrown(self, members: Collection[Member]) -> bool:
        """Then the slot should end now. That depends on no one's luck, so it favours no one."""
        return len(members) > 2 * len(self._slots) or bool(members and not self._accounts)

    def admit(self, member: Member) -> Ticket | None:
        """Its slot may have passed. Gives its ticket if that is for the present one."""
        slot = self._chance.randrange(len(self._slots))
        ticket = self._enter(member, slot)
        return ticket if slot == self._slot else None

    def charge(self, member: Member, spent: float, ticks: int) -> None:
        if account := self._accounts.get(member):
            account.debt += spent
            if ticks >= _FEWEST_TICKS / 2:
                account.cost += (spent / ticks - account.cost) / (1 if account.rounds == 1 else 2)

    def _begin_round(self, members: Collection[Member]) -> None:
        # What was allowed for the part of the last round that never came is taken back.
        unused = (len(self._slots) - self._slot) * self.slot_length
        self._accounts = {member: self._accounts[member] for member in members if member in self._accounts}
        for account in self._accounts.values():
            account.debt += max(unused, 0) * self._budget
        self._slots, self._slot = [[] for _ in range(max(len(members), 1))], 0
        self.slot_length = self._shortest_round * max(1 / len(self._slots), _SHORTEST_SLOT)
        self._rounds += bool(members)
        for slot, member in enumerate(self._chance.sample(list(members), len(members))):
            self._enter(member, slot)

    def _enter(self, member: Member, slot: int) -> Ticket | None:
        account = self._accounts.setdefault(member, _Account())
        # Two rounds in a row go to the two cells of a pair. Their difference shows what the choice of slots does.
        account.cell = account.cell ^ 1 if account.rounds % 2 else self._chance.randrange(CELLS)
        account.rounds += 1
        own = len(self._slots) * (1 - 2 * PROBE_SHARE * member.probed)
        allowance = self._budget * self.slot_length * min(own, _BUDGETS_IN_ALL)
        affordable = _HEADROOM * allowance / (1 + max(account.debt, 0) / allowance) / account.cost
        account.debt = max(account.debt, -allowance) - allowance
        # One that cannot afford a useful turn in each round gets one in some; and in the first, for a brief agent.
        chance = 1 if self._rounds == 1 else min(max(affordable / _FEWEST_TICKS, _LEAST_CHANCE), 1)
        if self._chance.random() >= chance:
            return None
        ticks = max(min(math.floor(affordable), round(_HIGHEST_RATE * self.slot_length)), _FEWEST_TICKS)
        self._slots[slot].append(Ticket(member, chance / len(self._slots), account.cell, ticks))
        return self._slots[slot][-1]
