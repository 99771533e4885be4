"""Drive the installed wheel's launch path against the stand-in driver.

    python exercise.py [PATH_OF_THE_STAND_IN]

Without a path, the system's search must find the stand-in. Every image in the wheel is loaded on
a GPU that it fits, and every operator is launched forward and backward. Prints one JSON object.
"""

import json
import os
import sys
from typing import Any, Dict, List

import torch

import standin
import stylegan_ops
from stylegan_ops.native import build_info
from stylegan_ops.ops import registry

# A handle that needs all 64 bits, which a `long` would cut on Windows.
STREAM = 0x1234_5678_9ABC_0000


def call(operator: str, dtype: torch.dtype) -> None:
    for sample in registry.samples(operator):
        tensors = {name: torch.ones(shape) for name, shape in sample.tensors.items()}
        x = tensors.pop("x").to(dtype).requires_grad_()
        y = getattr(stylegan_ops, operator)(x, **tensors, **sample.options)
        torch.autograd.grad(y, x, y.detach())


def gpu_for(image: build_info.Json, images: List[build_info.Json]) -> int:
    """PTX goes to the next generation that has no cubin."""
    sm: int = image["sm"]
    if image["kind"] == "ptx":
        generations = {each["sm"] // 10 for each in images}
        while sm // 10 in generations:
            sm += 10
    return sm


def exercise(path: str) -> Dict[str, Any]:
    images = (build_info.read() or {})["images"]
    sms = sorted({gpu_for(image, images) for image in images})
    driver = standin.StandIn(path, sms)
    problems: List[str] = [] if sms else ["the wheel has no device images"]
    for device, sm in enumerate(sms):
        driver.current = earlier = device - 1
        for operator in registry.OPERATORS:
            before = len(driver.events("launch"))
            with standin.tensors_on(device, STREAM):
                for dtype in (torch.float32, torch.float16):
                    call(operator, dtype)
            seen = [(each["device"], each["stream"]) for each in driver.events("launch")[before:]]
            if len(seen) < 4 or set(seen) != {(device, STREAM + device)}:
                problems.append(f"{operator} on sm_{sm} launched on (device, stream) {seen}")
            if driver.current != earlier:
                problems.append(f"{operator} on sm_{sm} left device {driver.current} current")
    return {
        "loads": driver.events("load"),
        "launches": driver.events("launch"),
        "problems": problems,
    }


def main() -> int:
    os.environ["STYLEGAN_OPS_STRICT"] = "1"
    report = exercise(os.path.abspath(sys.argv[1]) if sys.argv[1:] else standin.LIBRARY_NAME)
    print(json.dumps({"ok": not report["problems"], **report}))
    return 1 if report["problems"] else 0


if __name__ == "__main__":
    sys.exit(main())
