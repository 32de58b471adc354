"""Opens the store that an address names."""

import os
import re
from pathlib import Path
from typing import Protocol

from truthprof.errors import TruthprofError
from truthprof.fleet.destination import Destination
from truthprof.fleet.folder import Folder
from truthprof.fleet.question import Answer, Question


class Store(Destination, Protocol):
    def ask(self, question: Question) -> Answer: ...


def own_folder(name: str) -> Folder:
    return Folder(Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "truthprof", name))


def open_store(address: str | None) -> Store:
    """Nothing is reached yet."""
    if not address:
        return own_folder("store")
    if not (found := re.match(r"(\w[\w+.-]*)://", address)):
        return Folder(Path(address).expanduser())
    if found[1].lower() not in ("clickhouse", "clickhouses"):
        raise TruthprofError(f"a store is a folder, clickhouse://HOST or clickhouses://HOST, not {found[0]}")
    from truthprof.fleet.clickhouse.store import ClickHouse

    return ClickHouse(address)
