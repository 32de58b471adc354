"""Starts the sampler process, which in turn starts the program.

Both we and the sampler are then the program's ancestors, the only ones that Yama lets read it by default.
"""

import contextlib
import functools
import gc
import os
import sys
from collections.abc import Sequence

from truthprof.errors import TruthprofError
from truthprof.probe.line import RECORDER_VARIABLE
from truthprof.record.kernel import OUR_NAME, allow_many_files, name_this_process
from truthprof.record.launch import Inheritance, forward_unless_received, launch
from truthprof.record.messages import Failed, Launched, Link
from truthprof.record.modes import open_capture
from truthprof.record.options import Options
from truthprof.record.priority import become_punctual
from truthprof.record.probing import Plans, probe_environment
from truthprof.record.registers import choose_method
from truthprof.record.sampler import Sampler
from truthprof.record.turns import TurnSampler


def spawn_sampler(
    link: Link, options: Options, program: Sequence[str] | int, inheritance: Inheritance, plans: Plans
) -> int:
    """`program` is a command to launch, or the id of a process that runs already. With a budget it is ignored."""
    if pid := os.fork():
        link.sampler_end.close()
        return pid
    try:
        link.recorder_end.close()
        with contextlib.suppress(EOFError, ConnectionError):
            _serve(link, options, program, inheritance, plans)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        # The program's exit status is left uncollected. It passes to the recorder, who adopts our orphans.
        os._exit(0)


def _serve(link: Link, options: Options, program: Sequence[str] | int, inheritance: Inheritance, plans: Plans) -> None:
    try:
        capture = open_capture(options.capture)
        native = choose_method(options.capture) if options.native else None
        if isinstance(program, int):
            pid = program
        else:
            recorder = {RECORDER_VARIABLE: str(os.getppid())} if plans else {}
            child = launch(program, inheritance, probe_environment(plans) | recorder)
            pid, child.returncode = child.pid, 0  # Else Popen would collect the status when it is freed.
    except TruthprofError as error:
        link.sampler_end.send(Failed(str(error), error.status))
        return
    name_this_process(OUR_NAME + b"sampler")  # First, or the recorder could take us for a program.
    link.sampler_end.send(Launched(pid))
    inheritance.release()
    allow_many_files()
    gc.freeze()
    become_punctual(options.priority)
    kind = TurnSampler if options.budget else Sampler
    kind(link, capture, options, native, functools.partial(forward_unless_received, pid)).serve()
