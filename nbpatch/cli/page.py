"""`--report FILE.html`. Its faults are found before the runs, which may take minutes."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path

import click

from nbpatch.cli.terminal import say
from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.atomic import write_bytes


def _check(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    if path is None:
        return None
    # Else `--report *.ipynb`, with the page's name forgotten, would overwrite a notebook.
    if path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{path} does not end in .html.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise click.BadParameter(f"{path.parent} is not a folder that you can write to.")
    if importlib.util.find_spec("matplotlib") is None:
        raise NbpatchError("--report needs matplotlib: pip install 'nbpatch[validate]'")
    return path


page_option = click.option(
    "--report",
    "page",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="FILE.html",
    callback=_check,
    help="Also write a self-contained page, with the diff and plots.",
)


def write_page(path: Path, page: str) -> None:
    write_bytes(path, page.encode())
    say(f"Wrote {path}.")
