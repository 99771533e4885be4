"""`stylegan-ops bench`: times this installation beside the copy floor and other implementations."""

import argparse
import fnmatch
import json
import sys
from typing import Any, Dict, List

import torch

import stylegan_ops

from ..bench import cases, contenders, measure, modulated, networks
from ..bench.contenders import BUILT_IN
from ..native import devices
from ..native.errors import KernelsUnavailableError
from ..ops import registry


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("bench", help="time the operators", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", metavar="GLOB", help="cases by name, such as 'kernels/blur/*'")
    add("--list", action="store_true", help="print the cases' names and stop")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--peer", action="append", default=[], metavar="MODULE", help="has NVlabs' interface")
    add("--skip", action="append", default=[], choices=BUILT_IN, help="leave out a slow rival")
    add("--json", action="store_true", help="print JSON instead of a table")
    parser.set_defaults(handler=bench)


def bench(args: argparse.Namespace) -> int:
    chosen = [*cases.kernels(), *cases.host(), *networks.cases()]
    if args.device == "cpu":
        large = [cases.for_cpu(case) for case in cases.kernels() if case.dtype == "float32"]
        chosen = [*large, *cases.host()]
    chosen += modulated.cases(args.device == "cpu")
    for pattern in args.only or []:
        if not any(fnmatch.fnmatch(case.name, pattern) for case in chosen):
            return _refuse(f"no case matches {pattern!r}; --list shows their names")
    chosen = [c for c in chosen if any(fnmatch.fnmatch(c.name, p) for p in args.only or ["*"])]
    if args.list:
        print("\n".join(case.name for case in chosen))
        return 0
    try:
        device = _prepare(args.device)
    except (KernelsUnavailableError, RuntimeError, AssertionError) as error:
        return _refuse(f"can't use --device {args.device}: {error}")
    rivals = {name: rival for name, rival in BUILT_IN.items() if name not in args.skip}
    if not hasattr(getattr(torch, "compiler", None), "reset"):
        rivals.pop(contenders.COMPILED, None)
    for name in args.peer:
        try:
            rivals[name] = contenders.peer(name)
        except (ImportError, AttributeError) as error:
            return _refuse(f"can't use --peer {name}: {error}; put its folder on PYTHONPATH")

    bandwidth = measure.copy_bandwidth(device)
    report: Dict[str, Any] = {
        "version": stylegan_ops.__version__,
        "torch": str(torch.__version__),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU",
        "threads": torch.get_num_threads(),
        "copy_gb_per_s": round(bandwidth / 1e3, 1),
    }
    columns, width = [contenders.OURS, *rivals], max(len(case.name) for case in chosen)
    table = sys.stderr if args.json else sys.stdout
    print(", ".join(f"{key} {value}" for key, value in report.items()), file=table)
    heads = [f"{name[-10:]:>10}" for name in ["floor", *columns]]
    print("microseconds".ljust(width), *heads, file=table)
    rows: List[Dict[str, Any]] = []
    for case in chosen:
        own = {n: r for n, r in rivals.items() if n != contenders.COMPILED or _is_headline(case)}
        rows.append(measure.measure(case, device, own, bandwidth))
        # A run takes minutes, so with --json the rows still show, as progress.
        print(_line(rows[-1], columns, width), file=table, flush=True)
    if args.json:
        print(json.dumps(dict(report, cases=rows), indent=1))
    return int(any("failure" in row[contenders.OURS] for row in rows))


def _prepare(name: str) -> torch.device:
    """Timing the fallback as if it were the kernels would mislead."""
    probe = torch.zeros(1, device=name)
    if probe.device.type not in measure.COPY_BYTES:
        raise RuntimeError("there are kernels for cpu and cuda only")
    if probe.is_cuda:
        torch.cuda.set_device(probe.device)
    for operator in registry.OPERATORS:
        devices.prepare(operator, probe.get_device())
    return probe.device


def _is_headline(case: cases.Case) -> bool:
    """Compiling takes seconds, so only the main cases pay for it."""
    is_main = case.suite in ("kernels", "modulated") and not case.call.label.endswith("-odd")
    return is_main and (case.layout, case.mode) == ("nchw", cases.FORWARD)


def _line(row: Dict[str, Any], columns: List[str], width: int) -> str:
    results = [row.get(name, {}) for name in columns]
    cells = [f"{result['us']:10.1f}" if "us" in result else f"{'-':>10}" for result in results]
    notes = [f"({name}: {r['failure']})" for name, r in zip(columns, results) if "failure" in r]
    return " ".join([row["case"].ljust(width), f"{row['floor_us']:10.1f}", *cells, *notes])


def _refuse(message: str) -> int:
    print(f"stylegan-ops bench: {message}", file=sys.stderr)
    return 2
