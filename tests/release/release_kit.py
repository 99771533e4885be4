"""Tiny purpose-made wheels and builds, and a way to run the factory's commands on them."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import zipfile
from urllib.parse import unquote

import pytest
import requests
from filelock import FileLock
from pypi_simple import RepositoryPage

from stylegan_factory import cli, project
from stylegan_factory.index import site
from stylegan_factory.index.checks import Check
from stylegan_factory.verify import conda, environments

LINUX, WINDOWS, ARM = "linux_x86_64", "win_amd64", "linux_aarch64"
VERSION = project.version()
REPOSITORY = "https://github.example/owner/stylegan-ops"
TAGS = {
    LINUX: "manylinux2014_x86_64.manylinux_2_17_x86_64",
    ARM: "manylinux2014_aarch64.manylinux_2_17_aarch64",
    WINDOWS: WINDOWS,
    "any": "any",
}
CELLS = {
    "pt112cu116": ("1.12", "11.6"),
    "pt112cu116.slim": ("1.12", "11.6"),
    "pt112cu113": ("1.12", "11.3"),
    "pt17cu111": ("1.7", "11.1"),
    "pt29cu130": ("2.9", "13.0"),
    "pt210cu128": ("2.10", "12.8"),
    "universal": (None, None),
}


def write_wheel(folder, name, version, platform, files, metadata=""):
    info = f"{name}-{version}.dist-info"
    tags = "".join(f"Tag: py3-none-{tag}\n" for tag in TAGS[platform].split("."))
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name.replace('_', '-')}\n"
        f"Version: {version}\n{metadata}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\n{tags}",
    }
    record = f"{info}/RECORD,,\n"
    for path, text in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=")
        record += f"{path},sha256={digest.decode()},{len(text.encode())}\n"
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{name}-{version}-py3-none-{TAGS[platform]}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in {**files, f"{info}/RECORD": record}.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return wheel


def make_wheel(folder, identifier, version=VERSION, files=None, source="5" * 20, sms=(86,)):
    """A wheel with the real name, metadata and build info, and no code but `files`.

    Its record lists a cubin for each of `sms`, and PTX for the last.
    """
    tag, platform = identifier.split("-")
    torch, cuda = CELLS[tag]
    version += f"+{tag}" if torch else ""
    targets = [("ptx", sms[-1]), *(("cubin", sm) for sm in sms)]
    images = [
        {
            "kind": kind,
            "sm": sm,
            "specific": False,
            "cuda": cuda or ("11.8" if sm < 100 else "12.8"),
        }
        for kind, sm in targets
    ]
    record = {"version": version, "platform": platform, "torch": torch, "cuda": cuda}
    record |= {"source": source, "library": None, "images": [] if platform == "any" else images}
    files = {
        "stylegan_ops/__init__.py": "",
        f"{project.BUILT}/record.json": json.dumps(record),
        **(files or {}),
    }
    metadata = "Requires-Python: >=3.6\nRequires-Dist: torch>=1.6\n"
    metadata += f"Project-URL: Repository, {REPOSITORY}\n"
    return write_wheel(folder, "stylegan_ops", version, platform, files, metadata)


def make_torch(folder, version):
    files = {"torch/__init__.py": f"__version__ = {version!r}\nclass version: cuda = None\n"}
    return write_wheel(folder, "torch", version, "any", files)


def a_check(torch="1.12.1", **changes):
    usual = {"passed": True, "torch_cuda": None, "torch_source": "PyPI", "python": "3.7.16"}
    return Check(**{**usual, "pip": "24.0", "host": "native", "torch": torch, **changes})


def make_build(out, *identifiers, version=VERSION, verified=True, **options):
    """A folder as `build` leaves it, and then `verify`."""
    staging = out.with_name(out.name + "-staging")
    site.add_wheels(out, [make_wheel(staging, each, version, **options) for each in identifiers])
    if verified:
        wheels = site.read(out).values()
        site.add_checks(out, {w.sha256: [a_check(f"{w.torch or '2.13'}.1")] for w in wheels})
    return out


def entry(folder, identifier, version=VERSION):
    wheels = site.read(folder).values()
    (wheel,) = (w for w in wheels if (w.identifier, w.release) == (identifier, version))
    return wheel


def factory(*arguments):
    return cli.main([str(argument) for argument in arguments])


def snapshot(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def wheels_linked(page):
    """The names of the wheels that a page links, having fetched each and checked its hash."""
    links = RepositoryPage.from_html(requests.get(page, timeout=30).text, page).links
    hrefs = [link.url for link in links if ".whl" in link.url]
    for href in hrefs:
        url, sha256 = href.split("#sha256=")
        assert hashlib.sha256(requests.get(url, timeout=30).content).hexdigest() == sha256
        assert requests.get(url + ".metadata", timeout=30).text.startswith("Metadata-Version")
    return sorted(unquote(href.split("#")[0].rsplit("/", 1)[1]) for href in hrefs)


def run(*command, check=True, **options):
    """Run an installer with none of this machine's settings, and give what it printed."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "UV_", "PYTHON"))}
    variables |= {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    done = subprocess.run(
        [str(word) for word in command],
        env=variables | options.pop("env", {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    assert (done.returncode == 0) == check, done.stdout
    return done.stdout


def conda_tools(*specs):
    """The `bin` folder of a cached conda-forge prefix."""
    prefix = environments.cache() / "tools" / hashlib.sha256(repr(specs).encode()).hexdigest()[:12]
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "ready").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            assert conda.create(prefix, LINUX, specs, environments.cache() / "conda")
            (prefix / "ready").touch()
    return prefix / "bin"


def program(*names):
    """A program on PATH. Its absence skips the test, except in CI."""
    for name in names:
        if found := shutil.which(name):
            return found
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]} on PATH")
