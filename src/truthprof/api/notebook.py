"""`%%truthprof` for IPython and Jupyter.

The magic's line is turned into a comment and the cell runs as any other. So `await`, errors, interrupts and the cell's
value behave as they do without it.
"""

import contextlib
import re
import sys
from typing import Any

from truthprof.api.flags import arguments_from
from truthprof.api.recording import profile
from truthprof.errors import TruthprofError

_MAGIC = re.compile(r"\s*%%truthprof(?![^\s])(.*)")


class _CellProfiler:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._recording: profile | None = None
        self._cell: object = None

    def comment_out(self, lines: list[str]) -> list[str]:
        found = _MAGIC.match(lines[0]) if lines else None
        if not found:
            return lines
        with contextlib.suppress(TruthprofError):  # With bad options it stays a magic, which then reports them.
            _recording_for(found[1])
            return [f"# {lines[0].lstrip()}", *lines[1:]]
        return lines

    def before(self, cell: Any) -> None:
        if found := _MAGIC.match(cell.raw_cell):
            with contextlib.suppress(TruthprofError):
                recording = _recording_for(found[1])
                try:
                    self._recording, self._cell = recording.__enter__(), cell
                except TruthprofError as error:
                    print(f"truthprof: {error}", file=sys.stderr)

    def after(self, result: Any) -> None:
        # A cell may run other cells.
        if self._recording is None or (result is not None and result.info is not self._cell):
            return
        recording, self._recording = self._recording, None
        error = result and (result.error_before_exec or result.error_in_exec)
        recording.__exit__(type(error) if error else None, error, None)
        self._show(recording)

    def magic(self, line: str, cell: str) -> None:
        """Profile the cell, and show the report below it.

        It takes the options of `truthprof run`, as in: %%truthprof -o FILE --heap --trace FUNCTION
        """
        from IPython.core.error import UsageError

        try:
            _recording_for(line)
        except TruthprofError as error:
            raise UsageError(str(error)) from None
        self._shell.run_cell(f"%%truthprof {line}\n{cell}")

    def _show(self, recording: profile) -> None:
        from truthprof.api.profile import Profile
        from truthprof.model.transforms import rename_files

        data = recording.result._data
        titles = {file: self._shell.compile.format_code_name(file) for file in data.sources}
        result = Profile(rename_files(data, {file: " ".join(title) for file, title in titles.items() if title}))
        self._shell.user_ns["_truthprof"] = result
        self._shell.display_pub.publish(result._repr_mimebundle_())


def _recording_for(line: str) -> profile:
    return profile(**arguments_from(line, "%%truthprof"), title="this cell")


def install(shell: Any) -> None:
    if "truthprof" not in shell.magics_manager.magics["cell"]:
        profiler = _CellProfiler(shell)
        shell.input_transformers_cleanup.append(profiler.comment_out)
        shell.events.register("pre_run_cell", profiler.before)
        shell.events.register("post_run_cell", profiler.after)
        shell.register_magic_function(profiler.magic, "cell", "truthprof")
