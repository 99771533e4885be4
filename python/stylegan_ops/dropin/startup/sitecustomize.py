"""Carries the drop-in into child processes, which find this folder on PYTHONPATH.

It then steps aside: the folder leaves sys.path, and the sitecustomize that it hid runs as usual.
Any Python at all may inherit the variable, so this file is also valid Python 2.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
_this = sys.modules[__name__]

if sys.hexversion >= 0x03060000:
    __import__("_stylegan_ops_startup").arm(os.path.dirname(os.path.dirname(_folder))).wake()

sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _folder]
del sys.modules[__name__]
try:
    __import__("sitecustomize")
except ImportError as error:
    if "sitecustomize" not in str(error) or getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)  # The import that is running us expects one.
