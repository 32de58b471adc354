"""Runs the Django site from Python under a profiler's own interface, and prints its report.

hosts.py block|cell bare|truthprof|pyinstrument|cProfile SIZE
"""

import sys

from django_site import work

interface, profiler, size = sys.argv[1], sys.argv[2], float(sys.argv[3])
BLOCKS = {
    "bare": "work(size)",
    "truthprof": "import truthprof\nwith truthprof.profile() as made: work(size)\nprint(made.result)",
    "pyinstrument": "import pyinstrument\nwith pyinstrument.Profiler() as made: work(size)\nmade.print()",
    "cProfile": "import cProfile\nwith cProfile.Profile() as made: work(size)\nmade.print_stats()",
}
if interface == "block":
    exec(BLOCKS[profiler])
else:
    from IPython import InteractiveShell

    shell = InteractiveShell.instance(user_ns={"work": work, "size": size})
    if profiler in ("truthprof", "pyinstrument"):
        shell.run_line_magic("load_ext", profiler)
    magic = {"bare": "", "cProfile": "%%prun\n"}.get(profiler, f"%%{profiler}\n")
    shell.run_cell(f"{magic}work(size)").raise_error()
