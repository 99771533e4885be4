"""Builds one wheel, for `ci/factory build` or for `pip install .`; see docs/factory.md.

It is the build backend too, and hands that job to setuptools, which runs it again as a script. So a
source build that cannot work says so at once, on any Python, with nothing installed.
"""

import os
import platform
import re
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def obstacle() -> str:
    """Why this machine cannot build from source; empty if it can."""
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        return "it needs Linux on x86-64 or aarch64, and this is {} on {}.".format(
            sys.platform, platform.machine()
        )
    if sys.version_info < (3, 11):
        return "it needs Python 3.11 or newer, and this is {}.{}.".format(*sys.version_info[:2])
    if platform.libc_ver()[0] != "glibc":
        return "NVIDIA's compiler needs glibc, which this system lacks."
    return ""


def refusal(cause: object) -> str:
    with open(os.path.join(HERE, "matrix.yaml"), encoding="utf-8-sig", errors="replace") as file:
        match = re.search(r"""^index-url:\s*["']?([^\s"']+)""", file.read(), re.MULTILINE)
    url = match.group(1).rstrip("/") if match else "https://<index-url>"
    return (
        "error: stylegan-ops cannot be built from source here: {}\n"
        "Install a prebuilt wheel instead, which needs no compiler:\n\n"
        "    pip install stylegan-ops --only-binary stylegan-ops -f {}/\n".format(cause, url)
    )


def main() -> None:
    sys.path.insert(0, os.path.join(HERE, "ci"))
    from stylegan_factory import backend, errors, project

    try:
        backend.setup()
    except errors.FactoryError as error:
        for_factory = project.CELL_VARIABLE in os.environ
        sys.exit("error: {}".format(error) if for_factory else refusal(error))


if obstacle():
    sys.exit(refusal(obstacle()))
elif __name__ == "__main__":
    main()
else:
    from setuptools.build_meta import *  # noqa: F403
