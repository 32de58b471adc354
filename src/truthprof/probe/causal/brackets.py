"""Brackets the targets, so that the clock is told of each visit, and the progress points that were named."""

import builtins
import contextlib
import functools

from ..instrumenter import instrument
from ..places import Place, Wishes, may_lie_in, named, places_in, split_name
from ..rewriting import Bracket
from .clock import ACTIVE, Clock
from .points import Points
from .tasks import enter_task, leave_task

# The names are gone late in the interpreter's shutdown, and in a function that was pickled and sent elsewhere.
_GUARDED = "try:\n    {}\nexcept NameError:\n    pass\n"


class _Files:
    def __init__(self, wishes: Wishes) -> None:
        self._wishes = wishes

    def __contains__(self, file: object) -> bool:
        return self._wishes.reach(str(file))


def install(clock: Clock, points: Points, wishes: Wishes) -> None:
    vars(builtins).update(
        __truthprof_enter__=clock.enter,
        __truthprof_leave__=clock.leave,
        __truthprof_enter_task__=functools.partial(enter_task, clock),
        __truthprof_leave_task__=functools.partial(leave_task, clock),
        __truthprof_reach__=points.reach,
    )

    def brackets_for(file: str) -> list[Bracket]:
        places = places_in(file)
        brackets = {p.site: _timed(p, False) for p in places if p.ready} if wishes.everywhere_in(file) else {}
        brackets |= {p.site: _timed(p, True) for p in places if p.site == tuple(wishes.place[:4])}
        for name in wishes.targets:
            for place in named(name, places) if may_lie_in(name, file) else []:
                brackets[place.site] = _timed(place, True)
                _announce(clock, name, place)
        for name in wishes.progress:
            for place in named(name, places) if may_lie_in(name, file) else []:
                counted = places[places.index(place) + 1] if place.is_loop and split_name(name)[1] else place
                bracket = brackets.get(counted.site, Bracket(counted.site, "", whole=True))
                count = _GUARDED.format(f"__truthprof_reach__('named', {name!r})")
                brackets[counted.site] = bracket._replace(before=count + bracket.before)
                _announce(clock, name, place)
        return list(brackets.values())

    # The interpreter says better than we can why a script does not compile.
    with contextlib.suppress(SyntaxError, ValueError, OSError):
        instrument(_Files(wishes), brackets_for)


def _announce(clock: Clock, name: str, place: Place) -> None:
    with contextlib.suppress(OSError):
        clock.board.post("place", name, place)


def _timed(place: Place, asked_for: bool) -> Bracket:
    """A visit that began before its experiment is found on the stack, but a task's can only be noted as it begins."""
    in_task = place.awaits and not place.yields
    condition = "" if in_task and asked_for else f"if {ACTIVE} == {place.number}: "
    enter = f"enter_task__({place.number}, {asked_for})" if in_task else f"enter__({place.number})"
    leave = f"leave{'_task' * in_task}__({place.number})"
    before, after = (_GUARDED.format(f"{condition}__truthprof_{call}") for call in (enter, leave))
    return Bracket(place.site, before, after, whole=in_task)
