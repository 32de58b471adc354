"""`pytest --truthprof`. Every pytest run imports this, so it loads nothing until it is asked to."""

import contextlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("truthprof")
    group.addoption("--truthprof", action="store_true", help="Profile the tests, and report by test.")
    group.addoption("--truthprof-output", metavar="FILE", help="Where to record; the default is pytest.tprof.")
    group.addoption("--truthprof-options", metavar="TEXT", help="Options of `truthprof run`, as ='--heap --native'.")
    group.addoption("--truthprof-tests", type=int, default=10, metavar="N", help="How many tests to show; 0 for all.")


def pytest_configure(config: pytest.Config) -> None:
    if any(map(config.getoption, ("truthprof", "truthprof_output", "truthprof_options"))):
        config.pluginmanager.register(_Labeller(), "truthprof-labeller")
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(_Recorder(config), "truthprof-recorder")
        else:
            from truthprof.api.recording import admit

            admit(config.workerinput["truthprof_recorder"])


class _Labeller:
    def __init__(self) -> None:
        from truthprof.probe.labels import Job

        self._new_job = Job

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        job = self._new_job()
        try:
            with job:
                return (yield)
        finally:
            job.finish(test=item.nodeid)


class _Recorder:
    """In the controller. Its recording follows xdist's workers as it does any descendant."""

    def __init__(self, config: pytest.Config) -> None:
        from truthprof.api.flags import arguments_from
        from truthprof.api.recording import profile

        with _as_usage_error():
            options = arguments_from(config.getoption("truthprof_options") or "", "--truthprof-options")
            chosen = options.pop("path", config.getoption("truthprof_output"))
            path = Path(config.invocation_params.dir, chosen or "pytest.tprof")
            self._recording: profile = profile(path, **options, title="pytest", replace=bool(chosen))
        self._running = contextlib.ExitStack()
        self._limit = config.getoption("truthprof_tests") or None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        with _as_usage_error():
            self._running.enter_context(self._recording)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["truthprof_recorder"] = self._recording.recorder

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        self._running.close()  # First, so that these imports are not recorded.
        from truthprof.formats.loading import load
        from truthprof.views.console import as_text, next_step
        from truthprof.views.screen import show_session

        if (path := self._recording.path) and path.is_file():
            terminalreporter.section("truthprof")
            data, hint = load(path), next_step(path)
            terminalreporter.write_line(as_text(lambda console: show_session(console, data, self._limit, hint)))

    def pytest_unconfigure(self) -> None:
        self._running.close()


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    from truthprof.errors import TruthprofError

    try:
        yield
    except TruthprofError as error:
        raise pytest.UsageError(f"truthprof: {error}") from None
