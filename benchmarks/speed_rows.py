"""The rows of the table that speed.py prints: for each job, our command and those of our peers.

In a command, {size} is 0.1, 1 or 10, which is about the seconds that a program takes alone.
"""

from typing import NamedTuple


class Excuse(NamedTuple):
    reason: str
    #: The most that it can explain: so many seconds, and such a share of our time.
    seconds: float
    share: float = 0


class Row(NamedTuple):
    job: str
    ours: str
    peers: dict[str, str] = {}  # noqa: RUF012
    #: The same work with no profiler.
    bare: str = ""
    #: Why a peer may be faster.
    excuse: Excuse | None = None


SITE = "{programs}/django_site.py {size}"
SPY = "py-spy record -r 1000 --idle -f raw -o spy.txt"
SAMPLER = "{newest} -m profiling.sampling run -a --blocking --subprocesses --collapsed -o stacks.txt"
MEMRAY = "{python} -m memray"
#: Files that rows read, and the commands that make them.
INPUTS = {
    "site.tprof": "truthprof run -o site.tprof -- {python} " + SITE,
    "again.tprof": "truthprof run -o again.tprof -- {python} " + SITE,
    "heap.tprof": "truthprof run --heap -o heap.tprof -- {python} " + SITE,
    "threads.tprof": "truthprof run -o threads.tprof -- {newest} {programs}/thread_crowd.py {size}",
    "deep.tprof": "truthprof run -o deep.tprof -- {newest} {programs}/deep_stacks.py {size}",
    "site.pprof": "truthprof export site.tprof -o site.pprof",
    "again.pprof": "truthprof export again.tprof -o again.pprof",
    "site.html": "truthprof report site.tprof --html site.html",
    "site.pyisession": "pyinstrument -r pyisession -o site.pyisession " + SITE,
    "peer.html": "pyinstrument --load site.pyisession -r html -o peer.html",
    "site.bin": f"{MEMRAY} run -qfo site.bin {SITE}",
    "store": "truthprof ingest site.tprof again.tprof --store store",
}
START_UP = Excuse("Start-up: truthprof loads NumPy for weights and intervals, and records from another process.", 0.4)
SAMPLING = Excuse("Start-up; and reading a changing stack costs more in Python than in the peer's C.", 0.4, 0.12)
IMPORTS = Excuse("Start-up; and the probe handles each function that is imported or first called.", 1)
PAGE = Excuse("Start-up; and it makes a page with a flame graph and source, where the peer prints a table.", 1)
COMPILED = Excuse("The peer is compiled, and reads no source lines, system calls or holders of locks.", 0.7)


def on_this_python(job, program):
    peers = {"py-spy": f"{SPY} -- {{python}} {program}", "pyinstrument": f"pyinstrument {program}"}
    return Row(job, f"truthprof run -o /dev/null -- {{python}} {program}", peers, f"{{python}} {program}", START_UP)


def on_newest_python(job, name, keep="/dev/null"):
    """py-spy cannot read 3.15, and CPython's own sampler reads nothing else."""
    program = f"{{programs}}/{name}.py {{size}}"
    ours = f"truthprof run -o {keep} -- {{newest}} {program}"
    return Row(job, ours, {"3.15's sampler": f"{SAMPLER} {program}"}, f"{{newest}} {program}", SAMPLING)


def in_mode(option, peers=None, excuse=None, keep="/dev/null"):
    peers = {name: f"{command} {SITE}" for name, command in (peers or {}).items()}
    ours = f"truthprof run {option} -o {keep} -- {{python}} {SITE}"
    return Row(f"`run {option}`: Django", ours, peers, f"{{python}} {SITE}", excuse)


def from_python(job, interface):
    ours, bare, *peers = (
        f"{{python}} {{programs}}/hosts.py {interface} {name} {{size}}"
        for name in ["truthprof", "bare", "pyinstrument", "cProfile"]
    )
    return Row(job, ours, dict(zip(["pyinstrument", "cProfile"], peers, strict=True)), bare, START_UP)


def reading(job, ours, **peers):
    return Row(job, ours, peers, excuse=START_UP)


PYTEST = "-m pytest -q -c /dev/null -p no:cacheprovider {programs}/suite.py"
PPROF = "go tool pprof -top"
REPLAY = "pyinstrument --load site.pyisession"
ROWS = [
    Row("`--help`", "truthprof --help", {"memray": f"{MEMRAY} --help", "pyinstrument": "pyinstrument --help"}),
    on_this_python("`run`: Django", SITE),
    on_this_python("`run`: pandas", "{programs}/pandas_job.py {size}"),
    on_newest_python("`run`: asyncio server", "asyncio_server"),
    on_newest_python("`run`: 16-process pool", "process_pool"),
    on_newest_python("`run`: 1,000 threads", "thread_crowd", "threads.tprof"),
    on_newest_python("`run`: 5,000 frames", "deep_stacks", "deep.tprof"),
    in_mode("--native", {"py-spy": f"{SPY} --native -- {{python}}"}),
    in_mode("--heap", {"memray": f"{MEMRAY} run -qfo timed.bin"}, START_UP, "heap.tprof"),
    in_mode("--calls", {"cProfile": "{python} -m cProfile"}, IMPORTS),
    in_mode("--callers", {"cProfile": "{python} -m cProfile"}, IMPORTS),
    in_mode("--trace shelf"),
    in_mode("--counters --locks --tables"),
    from_python("`profile()`: Django", "block"),
    from_python("`%%truthprof`: Django", "cell")._replace(excuse=PAGE),
    Row(
        "`pytest --truthprof`",
        f"{{python}} {PYTEST} --truthprof",
        {"pyinstrument": f"pyinstrument {PYTEST}", "py-spy": f"{SPY} -- {{python}} {PYTEST}"},
        f"{{python}} {PYTEST}",
        START_UP,
    ),
    # {pid} is a process with 100 waiting threads for each unit of size.
    reading("`attach` for 1 s", "truthprof attach {pid} --duration 1 -o /dev/null", **{"py-spy": SPY + " -d1 -p{pid}"}),
    reading("`agent` for 1 s", "truthprof agent --pid {pid} --duration 1 --store watched"),
    Row("`dump`", "truthprof dump {pid}", {"py-spy": "py-spy dump -p {pid}"}, excuse=COMPILED),
    reading("`report`: Django", "truthprof report site.tprof", pprof=f"{PPROF} site.pprof", pyinstrument=REPLAY),
    reading("`report`: 1,000 threads", "truthprof report threads.tprof"),
    reading("`report`: 5,000 frames", "truthprof report deep.tprof"),
    reading("`report`: heap", "truthprof report heap.tprof", memray=f"{MEMRAY} summary site.bin"),
    reading("`report`: a pprof file", "truthprof report site.pprof", pprof=f"{PPROF} site.pprof"),
    reading("`report --json`", "truthprof report site.tprof --by line --json", pyinstrument=f"{REPLAY} -r json"),
    reading("`report --html`", INPUTS["site.html"], pyinstrument=f"{REPLAY} -r html -o timed.html"),
    Row("Opening that page", "browse site.html body[data-ready]", {"pyinstrument": "browse peer.html .frame"}),
    reading("`top FILE`, to the first paint", "paint truthprof top site.tprof"),
    reading("`load().table()`", "{python} -c 'import sys, truthprof; truthprof.load(sys.argv[1]).table()' site.tprof"),
    reading("`diff`", "truthprof diff site.tprof again.tprof", pprof=f"{PPROF} -diff_base site.pprof again.pprof"),
    reading(
        "`export` to speedscope",
        "truthprof export site.tprof --format speedscope",
        pyinstrument=f"{REPLAY} -r speedscope",
    ),
    reading("`export` to pprof", INPUTS["site.pprof"]),
    reading("`ingest`", "truthprof ingest site.tprof --store store-{round}"),
    reading("`query`", "truthprof query --store store -o queried.tprof"),
    # These spend the time that they are given, so only what they add to it is of interest.
    Row(
        "`scale`, three sizes",
        "truthprof scale --runs 1 --sizes 1,2,4 -- {python} {programs}/deep_stacks.py {{n}}e{exponent}",
    ),
    Row(
        "`causal --duration SIZE`",
        "truthprof causal --duration {size} --stop --progress shelf -- {python} {programs}/django_site.py 100",
    ),
    Row(
        "`compare --time-limit SIZE`",
        "truthprof compare --time-limit {size} --precision 0.01 '{python} -c 0' '{python} -Sc 0'",
    ),
    Row("`audit --seconds SIZE`", "truthprof audit --profiler truthprof --case plain --runs 1 --seconds {size}"),
]
