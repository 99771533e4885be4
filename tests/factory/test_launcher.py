"""ci/factory, which makes its own environment."""

import os
import re
import subprocess
import sys

import pytest

from stylegan_factory import project

LAUNCHER = str(project.ROOT / "ci/factory")


def complaint(*arguments, **variables):
    command = [sys.executable, *arguments, "plan"]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    return result.stderr


def test_an_old_python_is_told_what_is_needed():
    script = f"import runpy, sys; sys.version_info = (3, 8); runpy.run_path({LAUNCHER!r}, run_name="
    assert "Python 3.11 or newer, and this is 3.8" in complaint("-c", script + "'__main__')")


def test_a_cache_that_cannot_be_written_names_the_variable(tmp_path):
    (tmp_path / "file").touch()
    cache = {project.CACHE_VARIABLE: str(tmp_path / "file/cache")}
    assert f"set {project.CACHE_VARIABLE}" in complaint(LAUNCHER, **cache)


def test_a_half_made_environment_is_not_taken_for_ready(tmp_path):
    offline = {project.CACHE_VARIABLE: str(tmp_path), "PIP_NO_INDEX": "1"}
    assert "Check the network" in complaint(LAUNCHER, **offline)
    assert list(tmp_path.glob("env/*/pyvenv.cfg")) and not list(tmp_path.glob("env/*/seal.json"))


@pytest.mark.slow
def test_a_damaged_environment_is_made_again(checkout, tmp_path):
    """With PyYAML for its only pin, and the commands replaced by a use of that."""
    pins = checkout.root / "ci/requirements/factory.txt"
    pins.write_text(re.search(r"^pyyaml==.*\n( .*\n)+", pins.read_text(), re.MULTILINE)[0])
    cli = checkout.root / "ci/stylegan_factory/cli.py"
    cli.write_text("import yaml\ndef main(): print(yaml.safe_load('ran'))")
    checkout.environment[project.CACHE_VARIABLE] = str(tmp_path / "cache")
    assert "Setting up" in checkout.build()
    assert checkout.build() == "ran\n"
    (compiled,) = tmp_path.glob("cache/env/*/lib/*/site-packages/yaml/__pycache__/parser.*.pyc")
    os.truncate(compiled, 100)
    output = checkout.build()
    assert f"{compiled.name} has changed" in output and output.endswith("ran\n")
