"""Looks at the tables of one process, and keeps what is worth reporting of all the looks."""

import contextlib
import math
import mmap
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from truthprof.model.hash_tables import UNREAD_KEYS, KeyType, Line, Lookups, SampledTable
from truthprof.model.origin import origin_of
from truthprof.model.text import printable
from truthprof.target.classes import Classes, TableType
from truthprof.target.code import Site
from truthprof.target.hash_tables import Prober, Table, TableReader
from truthprof.target.linetable import position_of
from truthprof.target.locate import Runtime
from truthprof.target.memory import Unreadable
from truthprof.target.memory_file import MemoryFile
from truthprof.target.objects import Objects
from truthprof.target.pages import Pages
from truthprof.target.procfs import read_proc, read_stat
from truthprof.target.table_search import TableSearch

#: Given a process and the address of a live block, the stack that allocated it, if the block was sampled.
Creators = Callable[[int, int], list[Site | None] | None]

#: How many tables a look examines of those whose keys are all str, which cannot have a bad hash function; of the
#: others; and of those again by their class of key.
_EXAMINED = 200
#: Units of effort that are shared out by size, beyond the one that each table gets.
_EFFORT = 40
#: The largest few whose keys are hashed in Python are measured again, more closely. To choose them by the first
#: result would bias the second.
_SECOND_OPINIONS, _SECOND_EFFORT = 8, 10
_TRIES = 3
#: A later look is preferred unless it is less full by so many standard errors. So chance does not choose the look.
_CLEARLY = 3
_LARGEST_KEPT, _LARGE = 20, 1 << 16
_MOST_BAD_TYPES = 200


class Seen(NamedTuple):
    table: SampledTable
    address: int
    stack: list[Site | None] | None


class Look(NamedTuple):
    at: int
    tables: list[Seen]
    #: The bytes that a sampled table stands for, at most.
    gap: float


class Census:
    def __init__(self, pid: int, runtime: Runtime, creators: Creators) -> None:
        self.pid, self._runtime, self._creators = pid, runtime, creators
        self._memory, self._pages = MemoryFile(pid), Pages(pid)
        self._objects = Objects(self._memory, runtime.layout)
        self._classes = Classes(self._memory, self._objects, runtime.address)
        self.fullest: Look | None = None
        self._most_bytes = 0.0
        self._worst: dict[KeyType, tuple[float, list[Seen]]] = {}
        self._largest: dict[tuple[int, str], Seen] = {}

    def is_over(self) -> bool:
        """Whether the interpreter has shut down, or the process has ended or become another program."""
        try:
            return not self._objects.word(self._runtime.address + self._runtime.layout.runtime_interpreters)
        except (OSError, Unreadable):
            return True

    def look(self, go_on: Callable[[], None]) -> None:
        """`go_on` is called often, and may raise to abandon the look."""
        types = self._classes.table_types()
        reader, at = TableReader(self._objects, types), time.monotonic_ns()
        found = self._find(reader, types, go_on)
        chances, seen, second_opinions = _final_chances(found, reader), list[Seen](), _SECOND_OPINIONS
        in_all = Counter[bool]()
        for table, chance in found.items():
            in_all[table.has_only_str_keys] += round(table.size / chance)
        for table in sorted(found, key=lambda table: -table.size):
            if random.random() * found[table] < (chance := chances[table]):
                go_on()
                effort = 1 + _EFFORT * table.size / in_all[table.has_only_str_keys]
                one = self._examine(reader, table, chance, effort)
                if one and one.table.key_type.hashed_by and second_opinions and effort < _SECOND_EFFORT:
                    one, second_opinions = self._examine(reader, table, chance, _SECOND_EFFORT), second_opinions - 1
                seen += [one] if one else []
        gap = max((table.size / chance for table, chance in chances.items() if chance < 1), default=0)
        # The tables that were found say this much more precisely than those that were examined.
        least, most = _bounds([(table.size, chance) for table, chance in found.items()])
        self._most_bytes = max(self._most_bytes, least)
        if most >= self._most_bytes:
            self.fullest = Look(at, seen, gap)
        self._keep_notable(seen)

    def kept(self) -> list[SampledTable]:
        fullest = [seen.table for seen in self.fullest.tables] if self.fullest else []
        worst = [seen.table for _, tables in self._worst.values() for seen in tables]
        largest = [seen.table for seen in self._largest.values()]
        for role, tables in [("at_fullest", fullest), ("at_worst", worst), ("among_largest", largest)]:
            for table in tables:
                setattr(table, role, True)
        return list({id(table): table for table in fullest + worst + largest}.values())

    def _find(
        self, reader: TableReader, types: Mapping[int, TableType], go_on: Callable[[], None]
    ) -> dict[Table, float]:
        parent = self._forked_from()
        # A page that is still shared is the parent's, unless this process has forked in turn.
        with_shared = not parent or bool(read_proc(f"{self.pid}/task/{self.pid}/children"))
        search = TableSearch(self._memory, self._runtime.layout, types, go_on)
        found = dict(_live(reader, search.sample(list(self._pages.heap(with_shared)))))
        ownerless = search.large_keys - {table.storage for table, chance in found.items() if chance == 1}
        found |= _live(reader, dict.fromkeys(search.owners(ownerless), 1.0))
        # A table that was read twice may have changed in between.
        unique = {table.address: table for table in found}.values()
        of_parent = TableReader(Objects(parent, self._runtime.layout), types) if parent else None
        return {table: found[table] for table in unique if not (of_parent and self._is_inherited(table, of_parent))}

    def _forked_from(self) -> MemoryFile | None:
        with contextlib.suppress(OSError):
            stat = read_stat(self.pid)
            if read_stat(stat.parent).image[1] == stat.image[1]:
                return MemoryFile(stat.parent)
        return None

    def _is_inherited(self, table: Table, of_parent: TableReader) -> bool:
        with contextlib.suppress(OSError):
            # Both may have run the same code since, and have their own tables at the same addresses.
            middle = table.entries + 4 * table.entry_words * table.entry_count
            small = middle - table.entries < mmap.PAGESIZE
            return of_parent.read(table.address) == table and (small or self._pages.is_shared(middle))
        return False

    def _examine(self, reader: TableReader, table: Table, chance: float, effort: float) -> Seen | None:
        """None if it has died since it was found."""
        key_type, lookups = KeyType(UNREAD_KEYS), Lookups()
        for _ in range(_TRIES):
            measured = None
            with contextlib.suppress(Unreadable):
                measured = Prober(self._objects, self._classes, table).measure(effort)
            if not (now := reader.read(table.address)):
                return None
            if measured and (now.storage, now.slots) == (table.storage, table.slots):
                key_type, lookups = measured
                break
            table = now
        stack = self._creators(self.pid, table.storage if table.owns_storage else table.address - table.kind.prefix)
        figures = table.size, table.waste, table.used, table.capacity
        sampled = SampledTable(self.pid, table.kind.name, key_type, chance, *figures, lookups, _creator(stack))
        return Seen(sampled, table.address, stack)

    def _keep_notable(self, tables: list[Seen]) -> None:
        bad = defaultdict[KeyType, list[Seen]](list)
        for seen in tables:
            table, key = seen.table, (seen.address, seen.table.table_type)
            if table.has_bad_hashes:
                bad[table.key_type].append(seen)
            if table.size >= (self._largest[key].table.size if key in self._largest else _LARGE):
                self._largest[key] = seen
        self._largest = dict(sorted(self._largest.items(), key=lambda item: -item[1].table.size)[:_LARGEST_KEPT])
        for key_type, group in bad.items():
            # By the keys that it surely has. Probes, or an estimate, would choose the look that overstated them.
            keys, _ = _bounds([(seen.table.entries, seen.table.chance) for seen in group])
            if keys >= self._worst.get(key_type, (0, []))[0]:
                self._worst[key_type] = keys, group
        self._worst = dict(sorted(self._worst.items(), key=lambda item: -item[1][0])[:_MOST_BAD_TYPES])


def _bounds(sampled: list[tuple[int, float]]) -> tuple[float, float]:
    """Of a sum, from some of its terms and the chances that they had."""
    total = sum(term / chance for term, chance in sampled)
    margin = _CLEARLY * math.sqrt(sum((term / chance) ** 2 * (1 - chance) for term, chance in sampled))
    return max(total - margin, sum(term for term, _ in sampled)), total + margin


def _live(reader: TableReader, chances: Mapping[int, float]) -> Iterator[tuple[Table, float]]:
    return ((table, chance) for address, chance in chances.items() if (table := reader.read(address)))


def _final_chances(found: Mapping[Table, float], reader: TableReader) -> dict[Table, float]:
    """In proportion to bytes. Each class of key also gets a few of each size, so that no crowd hides a rare one."""
    with_str, others = dict[Table, float](), dict[Table, float]()
    kinds = defaultdict[tuple[int, int], dict[Table, float]](dict)
    for table, chance in found.items():
        (with_str if table.has_only_str_keys else others)[table] = chance
        if table.used and not table.has_only_str_keys:
            kinds[reader.likely_key_class(table), table.used.bit_length() // 4][table] = chance
    quotas = [(with_str, _EXAMINED), (others, _EXAMINED)]
    quotas += [(tables, max(_EXAMINED // len(kinds), 1)) for tables in kinds.values()]
    chances = dict.fromkeys(found, 0.0)
    for tables, most in quotas:
        gap = _gap(tables, most)
        chances |= {table: min(max(table.size / gap, chances[table]), chance) for table, chance in tables.items()}
    return chances


def _gap(chances: Mapping[Table, float], most: int) -> float:
    """Keeping each table with a chance of the bytes that it stands for over this leaves `most` of them."""
    weights = sorted(table.size / chance for table, chance in chances.items())
    rest = sum(weights)
    while weights and most > 1 and weights[-1] * most >= rest:
        rest, most = rest - weights.pop(), most - 1
    return max(rest / most, 1)


def _creator(stack: list[Site | None] | None) -> Line | None:
    """The innermost line of the user's own code, or else of a library's."""
    site = max(filter(None, reversed(stack or [])), key=lambda site: origin_of(site[1]), default=None)
    if site is None or not site[1]:
        return None
    function, file, first_line, linetable, instruction, _ = site
    return Line(printable(function), printable(file), max(position_of(linetable, first_line, instruction).line, 0))
