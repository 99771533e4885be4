"""Fresh processes, for whatever happens once in a process's life: loading, warning, first calls."""

import concurrent.futures
import functools
import importlib
import multiprocessing
import os
import subprocess
import sys

PATIENCE = 240  # seconds; only a hang comes near it


def _call(module, name, environment, arguments):
    os.environ.clear()
    os.environ.update(environment)
    getattr(importlib.import_module(module), name).__wrapped__(**arguments)


def isolated(test):
    """Run this test in a process that has imported torch, and has not used it or stylegan_ops."""

    @functools.wraps(test)
    def run(**arguments):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch", "pytest"])
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            worker = pool.submit(os.getpid).result()
            call = pool.submit(_call, test.__module__, test.__name__, dict(os.environ), arguments)
            if not concurrent.futures.wait([call], PATIENCE).done:
                os.kill(worker, 9)
                raise AssertionError(f"{test.__name__} hangs")
            call.result()

    return run


def run(*command, status=0, cwd=None, **variables):
    """Run a command to its end, with more environment variables (None removes one)."""
    merged = {**os.environ, **variables}
    done = subprocess.run(
        [str(word) for word in command],
        env={name: str(value) for name, value in merged.items() if value is not None},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    assert done.returncode == status, f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def python(*arguments, **options):
    return run(sys.executable, *arguments, **options)
