"""Puts a template, its style, its scripts and its data into one file."""

import base64
import hashlib
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np
from numpy.typing import NDArray

_HERE = Path(__file__).parent
#: In this order, they share one scope.
_SCRIPTS = (
    "data",
    "wording",
    "statistics",
    "state",
    "selection",
    "calltree",
    "flame",
    "timeline",
    "table",
    "detail",
    "main",
)


def render(template: str, data: dict[str, Any] | None = None, **context: Any) -> str:
    """`data` is for the scripts, and may hold numpy arrays. Without it the page has no scripts."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS) if data else ""
    return environment.get_template(template).render(
        style=_asset("style.css"),
        script=script,
        # The browser runs this script alone, and fetches nothing.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        parts=_packed(data) if data else [],
        **context,
    )


def _asset(name: str) -> str:
    return (_HERE / "assets" / name).read_text(encoding="utf-8")


def _packed(data: dict[str, Any]) -> list[str]:
    """The JSON and then each array, deflated and in base64. assets/data.js undoes this."""
    arrays: list[bytes] = []

    def refer_to(array: NDArray[Any]) -> dict[str, Any]:
        # The first bytes of all the numbers, then the second, and so on: that packs far better.
        little = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        arrays.append(little.view(np.uint8).reshape(-1, array.itemsize).T.tobytes())
        return {"$part": len(arrays), "type": array.dtype.name}

    text = msgspec.json.encode(data, enc_hook=refer_to)
    with ThreadPoolExecutor() as pool:
        return [
            base64.b64encode(part).decode() for part in pool.map(lambda part: zlib.compress(part, 2), [text, *arrays])
        ]
