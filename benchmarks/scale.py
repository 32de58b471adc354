"""How close `truthprof scale` comes to known exponents. Usage: scale.py [ROUNDS]"""

import json
import subprocess
import sys

from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge
from programs.growth import EXPONENTS


def main(rounds="3"):
    command = [TRUTHPROF, "scale", "--sizes", "100,400,1600", "--json", "--", sys.executable, PROGRAMS / "growth.py"]
    fits, wrong = {name: [] for name in EXPONENTS}, 0
    for _ in range(int(rounds)):
        found = json.loads(subprocess.check_output([*command, "{n}"], stderr=subprocess.DEVNULL))["functions"]
        flagged = {one["function"] for one in found if one["flagged"]}
        wrong += len(flagged ^ {"quadratic", "hidden", "cubic", "pair"})
        for one in found:
            fits.get(one["function"], []).append(one["self"])
    for name, truth in EXPONENTS.items():
        shown = ", ".join(f"{fit['exponent']:.2f} ({fit['low']} to {fit['high']})" for fit in fits[name])
        judge(f"{name}: {shown}; off by", max(abs(fit["exponent"] - truth) for fit in fits[name]), 0.15)
    judge("functions wrongly flagged or passed over", wrong, 0)


if __name__ == "__main__":
    describe_machine()
    main(*sys.argv[1:])
    finish()
