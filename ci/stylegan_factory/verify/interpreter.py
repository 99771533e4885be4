"""A Python that has torch, and the way to run it: natively, under Wine or under qemu-user."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from stylegan_factory.errors import Unavailable

TIMEOUT_SECONDS = 1200
EXISTING = "existing"  # the `torch_source` of an interpreter that we did not make

# Settings of the caller that would change what pip installs or what the wheel finds.
_NOT_INHERITED = ("PIP_", "PYTHON", "STYLEGAN_OPS_", "CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV")


def host_platform() -> str:
    """This machine, in the matrix's words."""
    system = "win" if sys.platform == "win32" else sys.platform
    return f"{system}_{platform.machine().lower()}"


def tail(output: str, lines: int = 15) -> str:
    return "\n".join(output.strip().splitlines()[-lines:])


@dataclass(frozen=True)
class Interpreter:
    python: Path
    platform: str
    torch_source: str
    host: str = "native"
    launcher: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_windows(self) -> bool:
        return self.platform.startswith("win")

    def with_gpus(self, visible: Sequence[str]) -> "Interpreter":
        shown = {"CUDA_VISIBLE_DEVICES": ",".join(visible) or "-1"}
        return replace(self, variables={**self.variables, **shown})

    def path(self, path: Path) -> str:
        """An absolute path as this Python spells it."""
        return "Z:" + str(path).replace("/", "\\") if self.host == "wine" else str(path)

    def run(self, *arguments: str, cwd: Path) -> subprocess.CompletedProcess[str]:
        """Run it with no compiler on PATH: PATH is the empty folder `cwd`, unless set here."""
        variables = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
        variables |= {
            "PATH": str(cwd),
            "PIP_CONFIG_FILE": "nul" if self.is_windows else os.devnull,
            "PYTHONIOENCODING": "utf-8",
            "STYLEGAN_OPS_STRICT": "1",
            "no_proxy": "127.0.0.1",
            **self.variables,
        }
        command = [*self.launcher, str(self.python), *arguments]
        try:
            return subprocess.run(
                command,
                cwd=cwd,
                env=variables,
                input="",  # Windows Python under Wine needs all three streams to be pipes
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return subprocess.CompletedProcess(command, 124, "", f"No end in {TIMEOUT_SECONDS} s.")


def existing(python: str) -> Interpreter:
    """An interpreter that someone else set up, by its path or its name on PATH."""
    found = shutil.which(python)
    if found is None:
        raise Unavailable(f"{python} is not a program.", "Give --python the path of a Python.")
    # A conda environment on Windows finds its libraries through PATH.
    variables = {"PATH": os.environ["PATH"]} if sys.platform == "win32" else {}
    # Not resolve(): a virtual environment's Python is a link to one without its packages.
    return Interpreter(Path(found).absolute(), host_platform(), EXISTING, variables=variables)
