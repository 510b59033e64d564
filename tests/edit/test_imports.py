import pytest

from nbpatch.edit.apply import apply_edits
from nbpatch.edit.edits import Insert
from nbpatch.edit.imports import ensure_import
from nbpatch.model.errors import Refusal
from nbpatch.notebook.files import document_from_sources
from tests.edit.snippets import span_of


def imported(cells, statement="import math"):
    """Cells are parted by " | ", and the name is needed at `use()`."""
    document = document_from_sources(cells.split(" | "))
    cell = next(cell for cell in document.cells if "use()" in cell.source)
    edits = ensure_import(document, statement, span_of(cell.source, "use()", cell.number))
    return " | ".join(cell.source for cell in apply_edits(document, edits).cells)


@pytest.mark.parametrize(
    ("cells", "statement"),
    [
        ("import os, math | use()", "import math"),
        ("import math; use()", "import math"),
        ("def f():\n  import math\n  use()", "import math"),
        ("import torch.nn | use()", "import torch"),
        ("from torch import nn | use()", "import torch.nn as nn"),
        ("math = 1\nimport math\ndef f(): math = 2\nuse()", "import math"),
    ],
)
def test_already_there(cells, statement):
    assert imported(cells, statement) == cells


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import json\nimport os | use()", "import json\nimport math\nimport os | use()"),
        ("import torch | use()", "import math\nimport torch | use()"),
        ("# Imports\nimport torch | use()", "# Imports\nimport torch\nimport math | use()"),
        (
            "import a | import b | import c\nimport d | use()",
            "import a | import b | import c\nimport d | import math\n\nuse()",
        ),
        (
            "import io | import a\nimport b | use()",
            "import io | import math\nimport a\nimport b | use()",
        ),
        ("%%time\n!ls\na()\nuse()", "%%time\n!ls\nimport math\n\na()\nuse()"),
        ("use() | import math", "import math\n\nuse() | import math"),
        ("if a: import math | use()", "if a: import math | import math\n\nuse()"),
        ("import math as m | use()", "import math as m\nimport math | use()"),
        (
            "%%writefile a.py\nimport math | use()",
            "%%writefile a.py\nimport math | import math\n\nuse()",
        ),
        (
            "import math | %%writefile a.py\nuse()",
            "import math | %%writefile a.py\nimport math\n\nuse()",
        ),
        (
            "%%file a.py\nimport io | %%file -a a.py\nuse()",
            "%%file a.py\nimport io\nimport math | %%file -a a.py\nuse()",
        ),
        (
            "from __future__ import annotations\nuse()",
            "from __future__ import annotations\nimport math\nuse()",
        ),
    ],
)
def test_standard_module(before, after):
    assert imported(before) == after


def test_a_package_follows_its_own_kind_or_its_installation():
    assert (
        imported("import torch\nimport tqdm | use()", "from torch import nn")
        == "import torch\nfrom torch import nn\nimport tqdm | use()"
    )
    assert (
        imported("import os | !pip install mup | use()", "import mup")
        == "import os | !pip install mup | import mup\n\nuse()"
    )


@pytest.mark.parametrize(
    "cells",
    [
        "import math\nmath = 1 | use()",
        "from sympy import math | use()",
        "import math\ndef f(math): use()",
    ],
)
def test_refuses_a_name_that_means_something_else(cells):
    with pytest.raises(Refusal, match="`math` means something else"):
        imported(cells)


def test_the_import_goes_above_new_code_at_the_same_place():
    document, span = document_from_sources(["use()"]), span_of("use()", "use()")
    edits = [Insert(span, "before", "x = math.pi"), *ensure_import(document, "import math", span)]
    assert apply_edits(document, edits).cell(1).source == "import math\n\nx = math.pi\nuse()"
