"""Make an empty virtual environment that sees the packages of the Python that runs this file.

It runs in the interpreter under test, so it keeps to Python 3.6. `--system-site-packages` would
not do: it skips the packages of an interpreter that is itself a virtual environment.
"""

import importlib.util
import json
import os
import platform
import sys
import venv


def main(folder: str) -> None:
    import pip

    if importlib.util.find_spec("torch") is None:
        sys.exit("It has no torch.")
    venv.create(folder, symlinks=os.name != "nt")
    (site,) = {
        os.path.realpath(path) for path, _, _ in os.walk(folder) if path.endswith("site-packages")
    }
    with open(os.path.join(site, "base.pth"), "w", encoding="ascii") as file:
        for path in sys.path:
            if path.endswith(("site-packages", "dist-packages")):
                file.write(f"import site; site.addsitedir({path!a})\n")
    facts = {
        "python": platform.python_version(),
        "pip": pip.__version__,
        "has_package": importlib.util.find_spec("stylegan_ops") is not None,
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main(sys.argv[1])
