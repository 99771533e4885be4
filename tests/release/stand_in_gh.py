"""The three `gh release` commands that the factory uses. A release is a folder of files."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

_, verb, tag, *rest = sys.argv[1:]
release = Path(os.environ["STAND_IN_RELEASES"], tag)
if verb == "create":
    release.mkdir()
elif not release.exists():
    sys.exit("release not found")
elif verb == "upload":
    shutil.copy(rest[0], release)
else:
    assert (verb, rest) == ("view", ["--json", "assets"])
    assets = [
        {
            "name": path.name,
            "state": "uploaded" if path.stat().st_size else "open",
            "digest": "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest(),
        }
        for path in release.iterdir()
    ]
    print(json.dumps({"assets": assets}))
