"""Draws the speed-ups in a report of `jobs.py`, and prints their table. Needs matplotlib.

python benchmarks/chart.py CHART.svg REPORT.json
"""

import argparse
import json
import sys
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

MODES = {"run": ("run", "#9ec5fe"), "graphs": ("run --graphs", "#1f6feb")}
GROUP = 0.8  # The height of one job's bars.


def print_table(jobs: dict[str, dict[str, dict[str, float]]], modes: list[str]) -> None:
    titles = [f"`{MODES[mode][0]}`: ms, times as fast" for mode in modes]
    print(f"| Job | Own: ms | {' | '.join(titles)} | Reserved MiB, in that order |")
    print("|---" * (len(modes) + 3) + "|")
    for name, rows in jobs.items():
        own, cells = rows["own"]["ms"], dict.fromkeys(modes, "")
        for mode in set(modes) & set(rows):
            cells[mode] = f"{rows[mode]['ms']:.1f}, **{own / rows[mode]['ms']:.1f}**"
        memory = "; ".join(f"{rows[m]['reserved MiB']:,}" for m in ["own", *modes] if m in rows)
        print(f"| {name} | {own:.1f} | {' | '.join(cells.values())} | {memory} |")


def main(target: str, source: str) -> None:
    report = json.loads(Path(source).read_text())
    jobs = {name: rows for name, rows in report["jobs"].items() if "own" in rows and len(rows) > 1}
    if not jobs:
        sys.exit("No job has a time in the mode `own` and in another. See jobs.py --modes.")
    modes = [mode for mode in MODES if any(mode in rows for rows in jobs.values())]
    print_table(jobs, modes)
    bar = GROUP / len(modes)

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 10})
    figure = Figure(figsize=(8.5, 1 + 0.3 * len(jobs)), layout="constrained")
    axes = figure.subplots()
    for order, mode in enumerate(modes):
        speed_ups = {
            place + bar * (order + 0.5) - GROUP / 2: rows["own"]["ms"] / rows[mode]["ms"]
            for place, rows in enumerate(jobs.values())
            if mode in rows
        }
        label, colour = MODES[mode]
        bars = axes.barh(list(speed_ups), list(speed_ups.values()), bar, color=colour, label=label)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    axes.axvline(1, color="#57606a", linewidth=1, linestyle="--")
    axes.set_yticks(range(len(jobs)), list(jobs))
    axes.invert_yaxis()
    axes.set_xlabel("times as fast as on its own kernels")
    axes.set_title(f"Unmodified repositories, {report['gpu']}", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(target, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("source")
    main(**vars(parser.parse_args()))
