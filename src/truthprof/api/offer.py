"""Lets an agent sample this process's heap."""

import functools
import os
import signal
import threading
import time

from truthprof.probe import heap
from truthprof.record.compiler import hook_library

#: Seconds until an agent has found a new process, and between later tries.
_FIRST_TRY, _TRY_EVERY = 0.4, 2


@functools.cache
def offer_heap() -> None:
    """Has `truthprof agent` sample the allocations of this process and its forks, whenever one is running.

    A thread looks for the agent. Until it finds one, the allocators are left as they are.
    """
    library = str(hook_library())
    hook = heap.load(library)

    def look_for_agent() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # They are for the program's own threads.
        time.sleep(_FIRST_TRY)
        while threading.main_thread().is_alive():
            if not hook.is_served() & 0xFF:
                heap.start(library, attached=True)
            time.sleep(_TRY_EVERY)

    def start() -> None:
        threading.Thread(target=look_for_agent, name="truthprof", daemon=True).start()

    start()
    os.register_at_fork(after_in_child=start)
