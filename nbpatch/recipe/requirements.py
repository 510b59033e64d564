"""What `requires` takes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nbpatch.recipe.model import PRECONDITIONS, Requirement
from nbpatch.recipe.nodes import Node
from nbpatch.recipe.scope import ParameterValues
from nbpatch.recipe.shapes import NUMBER, TEXT, about, choice, one_or_more, table
from nbpatch.recipe.values import ValueType

REQUIRES = table(
    {
        "run": about("What must hold of the run.", one_or_more(choice(PRECONDITIONS))),
        "version": about("The oldest release that will do, as in torch>=2.1.", one_or_more(TEXT)),
        "free-file": about("A file's name that the notebook must not use.", one_or_more(TEXT)),
        "patience": about("Warn if the run has no more epochs than this.", NUMBER),
    }
)
_TYPES = {"run": ValueType("str", choices=PRECONDITIONS), "patience": ValueType("int", min=1)}


def read_requirements(body: Node, scope: ParameterValues) -> Iterator[Requirement]:
    for kind, listed in body.fields(REQUIRES, "requirement").items():
        for node in listed.one_or_more():
            value = scope.value(node, kind, _TYPES.get(kind, ValueType("str")))
            text = str(getattr(value, "value", value)).strip()
            if kind == "version" and not re.fullmatch(r"[\w.-]+ *>= *\d+(\.\d+)*", text):
                raise node.error("a version is a package and its oldest release, as in torch>=2.1.")
            if not text:
                raise scope.argument(node, kind).error("it is empty. Give a file's name.")
            yield Requirement(kind, text)
