"""Run code cells in this process, on the CPU, and record what each optimizer step did."""

import contextlib
import io
import runpy
import shlex
import sys
import tempfile
import warnings
from pathlib import Path

import pytest
import torch
from IPython.core.inputtransformer2 import TransformerManager

from tests.harness.patching import write_files
from tests.harness.recording import Recorder, Training


def execute(code, **variables):
    """Run one cell or a list of them in the current folder, starting with `variables`."""
    recorder, shell = Recorder(), _Shell(variables)
    with pytest.MonkeyPatch.context() as monkeypatch, recorder.watching(monkeypatch):
        # CUDA_VISIBLE_DEVICES has no effect once this process has asked for a GPU.
        for module in (torch.cuda, torch.accelerator):
            monkeypatch.setattr(module, "is_available", lambda: False)
            monkeypatch.setattr(module, "device_count", lambda: 0)
        for cell in [code] if isinstance(code, str) else code:
            shell.run(cell)
    return Training(list(recorder.runs.values()), shell.variables)


def train(code, files=None, **variables):
    """As `execute`, but seeded, quiet, and in a new folder that holds only `files`."""
    torch.manual_seed(0)
    with (
        tempfile.TemporaryDirectory() as folder,
        pytest.MonkeyPatch.context() as monkeypatch,
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        write_files(Path(folder), files)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "path", [folder, *sys.path])
        monkeypatch.setattr(sys, "argv", ["notebook"])
        # A stand-in hides the installed library of its name, also one that is imported already.
        hidden = _unload({Path(name).parts[0].removesuffix(".py") for name in files or ()})
        try:
            return execute(code, **variables)
        finally:
            paths = Path(folder).iterdir()
            _unload({path.stem for path in paths if path.suffix == ".py" or any(path.glob("*.py"))})
            sys.modules.update(hidden)


def _unload(packages):
    names = [name for name in sys.modules if name.partition(".")[0] in packages] if packages else []
    return {name: sys.modules.pop(name) for name in names}


class _Shell:
    """As much of IPython as the tests use. A real shell would take over this process."""

    def __init__(self, variables):
        self.variables = {"__name__": "__main__", "get_ipython": lambda: self, **variables}

    def run(self, source):
        try:
            code = compile(source, "<cell>", "exec", dont_inherit=True)
        except SyntaxError:  # IPython's transform is slow, so only magics get it.
            source = TransformerManager().transform_cell(source)
            code = compile(source, "<cell>", "exec", dont_inherit=True)
        exec(code, self.variables)

    def system(self, command):
        program, _, rest = command.partition(" ")
        if program == "python":
            self._run_file(rest)

    def run_line_magic(self, name, line):
        if name == "run":
            self.variables.update(self._run_file(line))
        elif name == "time":
            self.run(line)

    def run_cell_magic(self, name, line, body):
        if name == "writefile":
            write_files(Path(), {line: body})
        else:
            self.run(body)

    def _run_file(self, line):
        sys.argv = shlex.split(line)
        return runpy.run_path(sys.argv[0], run_name="__main__")
