"""A stand-in for the command line of docker and podman, as far as the factory and cibuildwheel go.

A container is a copy of an image's folder, entered with unshare and chroot. It sees this machine's
system folders and Python, and its volumes; it does not see the checkout, the cache or the caller's
variables. $STAND_IN_ENGINE names the folder that holds `image/`, `image.json` and the containers.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

STATE = Path(os.environ["STAND_IN_ENGINE"])
IMAGE = json.loads((STATE / "image.json").read_text())


def create(arguments):
    options = []
    while arguments[0].startswith("--"):
        options.append(arguments.pop(0).partition("=")[::2])
    if arguments.pop(0) != IMAGE["name"]:
        sys.exit("no such image")
    name = dict(options).get("--name", uuid.uuid4().hex)
    passed = [value for key, value in options if key == "--env" and value in os.environ]
    container = {
        "command": arguments,
        "variables": IMAGE["variables"] | {key: os.environ[key] for key in passed},
        "volumes": [value.split(":")[:2] for key, value in options if key == "--volume"],
    }
    shutil.copytree(STATE / "image", STATE / name / "root", symlinks=True)
    (STATE / name / "container.json").write_text(json.dumps(container))
    return name


def enter(name, command=None):
    container = json.loads((STATE / name / "container.json").read_text())
    root = STATE / name / "root"
    script = []
    for outside, inside in [*((path, path) for path in IMAGE["shared"]), *container["volumes"]]:
        point = root / inside.lstrip("/")
        point.mkdir(parents=True, exist_ok=True)
        script.append(shlex.join(["mount", "--rbind", outside, str(point)]))
    script.append("exec " + shlex.join(["chroot", str(root), *(command or container["command"])]))
    shell = [*IMAGE["unshare"], "sh", "-c", " && ".join(script)]
    return subprocess.call(shell, env=container["variables"])


def main(verb, *arguments):
    with (STATE / "calls").open("a") as log:
        print(json.dumps([verb, *arguments]), file=log)
    match verb, *arguments:
        case ("version" | "--version", *_):
            side = {"ApiVersion": "1.45", "Version": "5.0.0"}
            print(json.dumps({"Client": side, "Server": side}))
        case ("image", "inspect", *_):
            print("linux/amd64")
        case ("create", *rest):
            create(rest)
        case ("start", "--attach", "--interactive", name):
            return enter(name)
        case ("exec", "-i", name, *command):
            return enter(name, command)
        case ("cp", source, target):
            name, path = source.split(":/")
            shutil.copytree(STATE / name / "root" / path, target, dirs_exist_ok=True)
        case ("rm", *_, name):
            shutil.rmtree(STATE / name)
        case ("run", "--rm", *rest):
            name = create(rest)
            status = enter(name)
            shutil.rmtree(STATE / name)
            return status
        case _:
            sys.exit(f"the stand-in does not know {verb} {arguments}")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
