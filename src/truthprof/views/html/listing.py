"""The source around the sampled lines, as it was when it was recorded."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from pygments.lexers.python import PythonLexer
from pygments.token import Token, is_token_subtype

from truthprof.formats.python_source import read_source
from truthprof.model.profile import Frame
from truthprof.model.text import well_formed

#: A function is shown from its first line on if it is no longer than this; else only around its sampled lines.
_LONGEST_WHOLE, _AROUND = 100, 2
_LONGEST_LINE = 400
#: Beyond these, the lighter files are not coloured, and then show their sampled lines alone.
_MOST_COLOURED, _MOST_LINES = 2_500, 60_000
#: One letter for each character; style.css has their colours.
_KINDS = {
    Token.Keyword: "k",
    Token.Operator.Word: "k",
    Token.String: "s",
    Token.Comment: "c",
    Token.Number: "n",
    Token.Name.Function: "f",
    Token.Name.Class: "f",
}
_CHANGED = "This file has changed since it was recorded. Only the sampled lines are shown, as they were then."
_ABSENT = "This file is not on the machine that made this page. Only the sampled lines are shown."
_UNCHECKED = "The profile does not say what this file held. It is shown as it is now, and may have changed."


def listings(frames: Sequence[Frame], sources: Mapping[str, int | str]) -> dict[str, dict[str, Any]]:
    """By file: a note, and each line's text and colours by its number. `frames` come heaviest first."""
    by_file = defaultdict(list)
    for frame in frames:
        if frame.file and frame.line > 0:
            by_file[frame.file].append(frame)
    result, count = {}, 0
    for file, own in by_file.items():
        recorded = {frame.line: frame.source for frame in own if frame.source}
        whole, note = _whole_file(file, recorded, sources.get(file)) if count < _MOST_LINES else ([], "")
        wanted = {number for frame in own for number in _context(frame)} if whole else set()
        lines = {number: whole[number - 1] for number in sorted(wanted) if 0 < number <= len(whole)} or recorded
        lines = {number: well_formed(text[:_LONGEST_LINE]) for number, text in sorted(lines.items())}
        kinds = _colours(lines) if count < _MOST_COLOURED and len(lines) < _MOST_COLOURED else {}
        count += len(lines)
        if lines or note:
            result[file] = {
                "note": note if lines else "",
                "lines": {n: [text, kinds.get(n, "")] for n, text in lines.items()},
            }
    return result


def _whole_file(file: str, recorded: Mapping[int, str], known: int | str | None) -> tuple[list[str], str]:
    if isinstance(known, str):
        return known.split("\n"), ""
    # Anyone may have written the profile, so a name alone does not put just any file into the page.
    found = read_source(Path(file)) if known is not None or file.endswith(".py") else None
    if found is None:
        return [], _ABSENT
    if known is not None:
        return (found.lines, "") if found.checksum == known else ([], _CHANGED)
    if any(text.strip() not in "".join(found.lines[number - 1 : number]) for number, text in recorded.items()):
        return [], _CHANGED
    return found.lines, _UNCHECKED


def _context(frame: Frame) -> range:
    whole = frame.function != "<module>" and 0 <= frame.line - frame.first_line <= _LONGEST_WHOLE and frame.first_line
    return range(frame.first_line if whole else frame.line - _AROUND, frame.line + _AROUND + 1)


def _colours(lines: Mapping[int, str]) -> dict[int, str]:
    lexer, colours = PythonLexer(), dict[int, str]()
    for _, run in groupby(enumerate(lines), lambda pair: pair[1] - pair[0]):
        numbers, letters = [number for _, number in run], []
        for _, token, text in lexer.get_tokens_unprocessed("".join(f"{lines[number]}\n" for number in numbers)):
            letter = _letter_for(token)
            letters.append("\n".join([letter * len(part) for part in text.split("\n")]))
        colours.update(zip(numbers, map(str.rstrip, "".join(letters).split("\n")), strict=False))
    return colours


@cache
def _letter_for(token: Any) -> str:
    return next((letter for kind, letter in _KINDS.items() if is_token_subtype(token, kind)), " ")
