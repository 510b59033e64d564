"""Write docs/causes.md from the files in `causes/`: python -m nbpatch.diagnose.manual"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from nbpatch.diagnose.causes import KINDS
from nbpatch.model.causes import SHOWN_BY

_HEAD = """\
# Causes

What [`nbpatch diagnose`](diagnose.md) can name. Each is one file in `nbpatch/diagnose/causes/`,
and `python -m nbpatch.diagnose.manual > docs/causes.md` writes this page from them.
"""


def causes_page() -> str:
    return "\n".join([_HEAD, *_sections()])


def _sections() -> Iterator[str]:
    for area, kinds in groupby(KINDS.values(), key=lambda kind: kind.area):
        yield f"## {area}\n"
        yield "| Cause | Evidence in a run | With `--no-run` | Mend |\n| --- | --- | --- | --- |"
        for kind in kinds:
            yield f"| `{kind.code}` | {kind.test} | {SHOWN_BY.get(kind.code, '')} | {kind.mend} |"
        yield ""


if __name__ == "__main__":
    print(causes_page(), end="")
