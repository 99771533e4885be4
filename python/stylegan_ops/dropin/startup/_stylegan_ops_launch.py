"""Turns the drop-in on in a Python that ignores PYTHONPATH, and then does what Python would have.

python [OPTION ...] _stylegan_ops_launch.py (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]
"""

import os
import runpy
import sys


def main() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    has_own_folder = os.path.realpath(sys.path[0]) == os.path.realpath(folder)
    sys.path[:has_own_folder] = [folder]
    __import__("_stylegan_ops_startup").arm(os.path.dirname(os.path.dirname(folder))).wake()
    del sys.path[0], sys.argv[0]

    first = sys.argv[0]
    if has_own_folder:  # Python would have put the program's there.
        places = {"-c": "", "-m": os.getcwd() if sys.version_info >= (3, 7) else ""}
        sys.path.insert(0, places.get(first, os.path.dirname(os.path.realpath(first))))
    if first == "-m":
        runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
    elif first == "-c":
        module = sys.modules["__main__"] = type(sys)("__main__")
        exec(sys.argv.pop(1), vars(module))
    else:
        runpy.run_path(first, run_name="__main__")


if __name__ == "__main__":
    main()
