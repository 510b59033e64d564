"""The entry to the notebook's Python: `start.py serve|run FILE.json`, or `load` from a kernel."""

import gc
import importlib
import sys
from pathlib import Path
from types import ModuleType

PACKAGE = "_nbpatch"


def load(name: str) -> ModuleType:
    """A module of this folder."""
    if sys.version_info < (3, 11):  # noqa: UP036
        raise LookupError("the kernel needs Python 3.11 or later")
    gc.disable()  # until `cells.begin`: it would take a fifth of the time of importing torch
    # This Python may lack nbpatch's dependencies, so the package's own __init__ is not run.
    package = sys.modules[PACKAGE] = ModuleType(PACKAGE)
    package.__path__ = [str(Path(__file__).parents[3])]
    return importlib.import_module(f"{PACKAGE}.validate.trials.inside.{name}")


if __name__ == "__main__":
    _, mode, request = sys.argv
    sys.argv = ["ipykernel_launcher.py"]
    sys.path[:] = [entry for entry in sys.path if entry != str(Path(__file__).parent)]
    server = load("server")
    (server.serve if mode == "serve" else server.run_alone)(Path(request))
