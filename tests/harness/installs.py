"""Copies of the installed package that a test may damage, and the stand-in driver."""

import json
import shutil
import sys
from pathlib import Path

import stylegan_ops
from harness import processes
from stylegan_ops.native import build_info

STANDIN = Path(__file__).resolve().parents[2] / "ci" / "standin"

CHECK_EVERY_KERNEL = """
from harness.calls import KERNELS, close, gradients, layer_and_input
for op in KERNELS * 2:
    layer, x = layer_and_input(op)
    close(gradients(layer, x), gradients(layer.exact, x))
"""


def build_standin(folder):
    path = folder / "libcuda.so.1"
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    processes.run("cc", *flags, f"-Wl,-soname,{path.name}", STANDIN / "driver.c", "-o", path)
    return str(path)


def a_cubin():
    """The newest GPU, as an sm, for which this wheel has machine code; and that code's CUDA."""
    cubins = [image for image in build_info.read()["images"] if image["kind"] == "cubin"]
    return max((image["sm"], image["cuda"]) for image in cubins)


class Copy:
    """The package, copied into `site`."""

    def __init__(self, site):
        self.site = site
        self.built = site / "stylegan_ops" / "native" / "built"
        shutil.copytree(Path(stylegan_ops.__file__).parent, site / "stylegan_ops")
        self.record = json.loads((self.built / "record.json").read_text())

    def edit_record(self, **changes):
        self.record.update(changes)
        (self.built / "record.json").write_text(json.dumps(self.record))

    def cut(self, entry):
        path = self.built / entry["file"]
        path.write_bytes(path.read_bytes()[: entry["size"] // 2])

    def use(self):
        """Make this the package of an `isolated` test."""
        build_info.FOLDER = str(self.built)
        build_info.read.cache_clear()

    def python(self, *arguments, prefix=(), **variables):
        path = f"{self.site}:{Path(__file__).parents[1]}"
        return processes.run(*prefix, sys.executable, *arguments, PYTHONPATH=path, **variables)
