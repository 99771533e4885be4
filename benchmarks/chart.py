"""Draws the speed-up over one rival from `stylegan-ops bench --json`. Needs matplotlib.

python benchmarks/chart.py REPORT.json RIVAL CHART.svg
"""

import argparse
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


def main(source: str, rival: str, target: str) -> None:
    report = json.loads(Path(source).read_text())
    speed_ups: dict[str, dict[int, float]] = {}
    for row in report["cases"]:
        suite, label, _, dtype, layout, mode = row["case"].split("/")
        is_timed = all("us" in row.get(name, {}) for name in ("ours", rival))
        is_main = (suite, layout, mode) == ("kernels", "nchw", "forward") and label in TITLES
        if is_timed and is_main and dtype in COLOURS:
            bar = speed_ups.setdefault(dtype, {})
            bar[list(TITLES).index(label)] = row[rival]["us"] / row["ours"]["us"]
    if not speed_ups:
        sys.exit(f"{source} has no times of {rival}. Run bench on 'kernels/*' with that rival.")

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 10})
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for order, (dtype, values) in enumerate(sorted(speed_ups.items())):
        places = [index + 0.4 * order - 0.2 * (len(speed_ups) - 1) for index in values]
        bars = axes.barh(places, list(values.values()), 0.38, color=COLOURS[dtype], label=dtype)
        axes.bar_label(bars, fmt="%.1fx", padding=2, fontsize=8)
    axes.axvline(1, color="#57606a", linewidth=1, linestyle="--")
    axes.set_yticks(range(len(TITLES)), list(TITLES.values()))
    axes.invert_yaxis()
    axes.set_xlabel(f"times as fast as {rival}, forward, {report['device']}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(target, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "source", "rival", "target":
        parser.add_argument(name)
    main(**vars(parser.parse_args()))
