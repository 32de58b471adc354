"""Audits every profiler, and rewrites the tables and the chart of docs/lies.md. Needs an otherwise idle machine."""

import argparse
import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

from common import ROOT, TRUTHPROF, machine, python

PANELS = {"error": "Error", "distortion": "Distortion", "impossible": "Impossible stacks"}
LEFT, PANEL, GAP, ROW, TOP, MOST = 130, 220, 30, 26, 34, 60


def values(profiler, figure):
    return [case[figure] for case in profiler["cases"] if case[figure] is not None]


def table(headings, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def worst(profiler, figure):
    cases = [case for case in profiler["cases"] if case[figure] is not None]
    if not cases:
        return "n/a"
    case = max(cases, key=lambda case: case[figure])
    margin = f" ±{interval[1] - case[figure]:.1f}" if (interval := case["intervals"][figure]) else ""
    return f"{case[figure]:.1f}{margin}" + f" `{case['name']}`" * (case[figure] >= 0.05)


def typical(profiler, figure, scale=1, digits=1):
    some = values(profiler, figure)
    return f"{statistics.median(some) / scale:z.{digits}f}" if some else "n/a"


def tables(profilers):
    def count(profiler, status):
        return str(sum(case["status"] == status for case in profiler["cases"]))

    verdicts = table(
        ["Profiler", "Version", "Passed", "Biased", "Not applicable", "Failed to run", "Biases"],
        [
            [
                p["name"], p["version"], count(p, "passed"), count(p, "biased"), count(p, "not applicable"),
                str(sum(case["status"] in ("crashed", "hung", "not run") for case in p["cases"])),
                ", ".join(p["biases"]) or "none",
            ]
            for p in profilers
        ],
    )  # fmt: skip
    errors = table(
        ["Worst case", "Error", "Error by line", "Distortion", "Impossible stacks", "Lost time", "Slowdown, %"],
        [
            [p["name"], *(worst(p, f) for f in ["error", "line_error", "distortion", "impossible", "lost", "slowdown"])]
            for p in profilers
        ],
    )
    usual = table(
        ["Median case", "Error", "By chance", "Run to run", "Slowdown, %", "Own CPU, s", "Memory, MB", "Disk, kB"],
        [
            [
                p["name"], *(typical(p, f) for f in ["error", "chance", "repeatability", "slowdown"]),
                typical(p, "cpu", 1, 2), typical(p, "memory", 1e6, 0), typical(p, "disk", 1e3, 0),
            ]
            for p in profilers
        ],
    )  # fmt: skip
    return "\n\n".join([f"Measured on {machine()}.", verdicts, errors, usual])


def chart(profilers):
    width, bottom = LEFT + len(PANELS) * (PANEL + GAP), TOP + ROW * len(profilers)
    parts = [f'<rect width="{width}" height="{bottom + 48}" fill="white"/>']
    for row, profiler in enumerate(profilers):
        parts.append(f'<text x="{LEFT - 14}" y="{TOP + ROW * row + 17}" text-anchor="end">{profiler["name"]}</text>')
    for panel, (figure, title) in enumerate(PANELS.items()):
        left = LEFT + panel * (PANEL + GAP)
        parts.append(f'<text x="{left}" y="20" font-weight="bold">{title}</text>')
        for points in range(0, MOST + 1, 20):
            x = left + PANEL * points / MOST
            parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="#ddd"/>')
            parts.append(
                f'<text x="{x:.0f}" y="{bottom + 16}" text-anchor="middle">{points}{"+" * (points == MOST)}</text>'
            )
        for row, profiler in enumerate(profilers):
            for case in profiler["cases"]:
                if case[figure] is not None:
                    x, y = left + PANEL * min(case[figure] / MOST, 1), TOP + ROW * row + 13
                    colour = "#c2410c" if case["biases"] else "#2563eb"
                    parts.append(f'<circle cx="{x:.1f}" cy="{y}" r="4" fill="{colour}" opacity=".55"/>')
    legend = "Points of 100; less is better. Each dot is one program, and is orange if it proved a bias of any kind."
    parts.append(f'<text x="{LEFT}" y="{bottom + 38}" fill="#555">{legend}</text>')
    frame = f'viewBox="0 0 {width} {bottom + 48}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="*", type=Path, help="use these outputs of `truthprof audit --json` instead")
    command = [TRUTHPROF, "audit", "--json", "--python", sys.executable, "--python", python("3.15")]
    reports = [file.read_bytes() for file in parser.parse_args().results] or [subprocess.check_output(command)]
    profilers = [profiler for report in reports for profiler in json.loads(report)["profilers"]]
    page = ROOT / "docs/lies.md"
    generated = re.compile(r"(?<=<!-- scoreboard -->\n).*(?=\n<!-- end -->)", re.DOTALL)
    page.write_text(generated.sub(lambda _: tables(profilers), page.read_text()))
    page.with_suffix(".svg").write_text(chart(profilers))


if __name__ == "__main__":
    main()
