"""Draws whole jobs' speed-ups from reports of `benchmarks/jobs.py`. Needs matplotlib.

python benchmarks/chart.py CHART.svg REPORT.json...
"""

import argparse
import json
import sys
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

# The task, batch and mode of each group of bars, at 1024 pixels.
GROUPS = {
    "draw,\nbatch 8": ("draw", 8, "default"),
    "draw,\nbatch 1": ("draw", 1, "default"),
    "project": ("project", 1, "default"),
    "train,\nbatch 4": ("train", 4, "default"),
    "draw, batch 1,\n--graphs": ("draw", 1, "graphs"),
    "project,\n--graphs": ("project", 1, "graphs"),
}
NETWORKS = {
    "ada": ("StyleGAN2-ADA", "#1f6feb"),
    "rosinality": ("rosinality's StyleGAN2", "#9ec5fe"),
    "sg3t": ("StyleGAN3-T", "#bc4c00"),
    "sg3r": ("StyleGAN3-R", "#ffb77c"),
}
BAR = 0.21


def main(target: str, sources: list[str]) -> None:
    reports = [json.loads(Path(source).read_text()) for source in sources]
    jobs = {name: modes for report in reports for name, modes in report["jobs"].items()}
    if not any("own" in modes and len(modes) > 1 for modes in jobs.values()):
        sys.exit("No job has a time in the mode `own` and in another. See jobs.py --modes.")

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 10})
    figure = Figure(figsize=(8.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for order, (network, (title, colour)) in enumerate(NETWORKS.items()):
        speed_ups = {}
        for place, (task, batch, mode) in enumerate(GROUPS.values()):
            modes = jobs.get(f"{task}/{network}/1024/{batch}", {})
            if "own" in modes and mode in modes:
                speed_ups[place + BAR * (order - 1.5)] = modes["own"]["ms"] / modes[mode]["ms"]
        bars = axes.bar(list(speed_ups), list(speed_ups.values()), BAR, color=colour, label=title)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    axes.axhline(1, color="#57606a", linewidth=1, linestyle="--")
    axes.set_xticks(range(len(GROUPS)), list(GROUPS))
    axes.set_ylabel("times as fast as on its own kernels")
    axes.set_title(f"Unmodified repositories at 1024 pixels, {reports[0]['gpu']}", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(target, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("sources", nargs="+")
    main(**vars(parser.parse_args()))
