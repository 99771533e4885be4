"""Writing the few files that commands write on request."""

import os


def replace(path: str, content: bytes) -> None:
    """Write a file whole or not at all.

    It becomes a new file, so an installer's cache that is hard-linked to the old one is unharmed.
    """
    temporary = f"{path}.{os.getpid()}.tmp"
    try:
        with open(temporary, "wb") as file:
            file.write(content)
        os.replace(temporary, path)
    finally:
        if os.path.exists(temporary):
            os.remove(temporary)
