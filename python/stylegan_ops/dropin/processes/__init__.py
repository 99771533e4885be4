"""How the drop-in reaches other processes: the children of a program, and a whole environment."""

import os

#: The folder that, on `PYTHONPATH`, turns the drop-in on.
STARTUP = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "startup")
