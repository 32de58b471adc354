"""What a report says below its findings. Each topic is silent about a profile that lacks its subject."""

from typing import Any

from truthprof.model.tally import Tally
from truthprof.views import calls, events, memory, tables
from truthprof.views.captions import Section, loop_sections

_TOPICS = (memory, tables, calls)


def topic_sections(tally: Tally) -> list[Section]:
    return loop_sections(tally) + [section for topic in (*_TOPICS, events) for section in topic.sections(tally)]


def topic_fields(tally: Tally) -> dict[str, Any]:
    return {name: value for topic in _TOPICS for name, value in topic.as_json(tally).items()}
