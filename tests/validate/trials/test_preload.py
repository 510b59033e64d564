import pytest

from nbpatch.notebook.files import document_from_sources
from nbpatch.validate.trials.preload import heavy_imports


@pytest.mark.parametrize(
    ("cells", "allow_shell", "expected"),
    [
        (
            ["import wandb, pandas as pd", "from peft import A"],
            False,
            ["import pandas", "from peft import A"],
        ),
        (["import numpy\nos.environ['HF_HOME'] = 'x'\nimport peft"], False, ["import numpy"]),
        (["import unsloth", "import trl"], False, []),
        (["!pip install -U peft", "import peft"], False, ["import peft"]),
        (["!pip install -U peft", "import peft"], True, []),
        (["import datasets"], False, []),
    ],
)
def test_only_imports_that_nothing_prepares_are_done_ahead(tmp_path, cells, allow_shell, expected):
    (tmp_path / "datasets.py").touch()
    assert (
        heavy_imports(document_from_sources(cells, tmp_path / "a.ipynb"), allow_shell) == expected
    )
