"""The options that give a run other text than the notebook's own."""

from __future__ import annotations

from pathlib import Path

import click


def _check_text(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    if path:
        from nbpatch.validate.training_text import read_text

        read_text(path)  # a bad file is one error now, not one for each notebook
    return path


STAND_IN_OPTIONS = (
    click.option(
        "--stand-in",
        is_flag=True,
        help="Give the notebook bundled text in place of the text data sets that it downloads.",
    ),
    click.option(
        "--data",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        callback=_check_text,
        help="Stand in with this text file. With --reference, train on it.",
    ),
)
