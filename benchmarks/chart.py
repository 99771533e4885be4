"""Draws the README's chart from the benchmark's JSON. Needs matplotlib.

python benchmarks/chart.py benchmarks/h100.json nvlabs docs/speed.svg
"""

import json
import sys
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

TITLES = {
    "bias_act": "bias_act",
    "blur": "blur 4x4",
    "up2": "up 2, 4x4",
    "down2": "down 2, 4x4",
    "up2-sep12": "up 2, 12 taps",
    "down2-sep12": "down 2, 12 taps",
    "flrelu-up2": "filtered_lrelu, up 2",
    "flrelu-up4": "filtered_lrelu, up 4",
    "flrelu-up2-radial": "filtered_lrelu, up 2, radial",
    "flrelu-up4-radial": "filtered_lrelu, up 4, radial",
}
COLOURS = {"float16": "#1f6feb", "float32": "#9ec5fe"}


def main(source: str, peer: str, target: str) -> None:
    report = json.loads(Path(source).read_text())
    speed_ups = {}
    for row in report["cases"]:
        suite, label, _, dtype, layout, mode = row["case"].split("/")
        if (suite, layout, mode) == ("kernels", "nchw", "forward") and dtype in COLOURS:
            speed_ups[label, dtype] = row[peer]["us"] / row["ours"]["us"]

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 10})
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for shift, (dtype, colour) in zip((-0.2, 0.2), COLOURS.items()):
        places = [index + shift for index in range(len(TITLES))]
        values = [speed_ups[label, dtype] for label in TITLES]
        bars = axes.barh(places, values, 0.38, color=colour, label=dtype)
        axes.bar_label(bars, fmt="%.1fx", padding=2, fontsize=8)
    axes.axvline(1, color="#57606a", linewidth=1, linestyle="--")
    axes.set_yticks(range(len(TITLES)), list(TITLES.values()))
    axes.invert_yaxis()
    axes.set_xlabel(f"times as fast as NVlabs' kernels, forward, {report['device']}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(target, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
