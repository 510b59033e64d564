"""Library versions and the GPU, from the notebook and its project."""

import json

import pytest

from nbpatch.notebook.files import read_document
from nbpatch.training.environment import Environment
from tests.harness.patching import notebook_file

OLD, NEW = False, True


def allows(cell="pass", files=None):
    with notebook_file([cell], files) as path:
        return Environment(read_document(path)).allows("transformers", "4.40")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("%pip install -q transformers==4.33.0", OLD),
        ("!pip install datasets 'transformers[torch] >= 4.20, < 4.40' peft", OLD),
        ("!python -m pip install \\\n  numpy \\\n  Transformers~=4.30.1", OLD),
        ("pip install transformers==4.3.*", OLD),
        ("%%bash\nuv pip install transformers<=4.39.3", OLD),
        ("!conda install -y transformers=4.28", OLD),
        ("!pip install git+https://example.org/hf/transformers.git@v4.31.0", OLD),
        ("!pip install transformers==4.40.0", NEW),
        ("!pip install 'transformers<5'", NEW),
        ("!pip install transformers~=4.30", NEW),
        ("!pip install transformers", NEW),
        ("# !pip install transformers==4.0", NEW),
        ("!pip install transformers  # was transformers==4.0", NEW),
        ("!pip install sentence-transformers==2.2.2", NEW),
        ("!pip install transformers==4.2\n!pip install -U transformers", NEW),
        ("!pip install transformers==4.2\n!pip install transformers", OLD),
    ],
)
def test_install_lines(line, expected):
    assert allows(line) is expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "\ufefftorch\r\ntransformers == 4.33.1  # ours\r\n"),
        ("pyproject.toml", '[project]\ndependencies = ["numpy", "transformers>=4,<4.35"]'),
        ("environment.yml", "dependencies:\n  - pip:\n    - transformers==4.33.1"),
    ],
)
def test_project_files_hold_unless_the_notebook_installs_another(name, text):
    assert allows(files={name: text}) is OLD
    assert allows("%pip install transformers==5.0", {name: text}) is NEW


def test_a_requirements_file_that_the_notebook_names():
    assert allows("!pip install -r env/a.txt", {"env/a.txt": "transformers==4.1"}) is OLD


@pytest.mark.parametrize(
    ("metadata", "gpu", "has_bf16"),
    [
        ({}, "", True),
        ({"accelerator": "GPU", "colab": {"gpuType": "T4"}}, "T4", False),
        ({"accelerator": "GPU", "colab": {"gpuType": "A100"}}, "A100", True),
        ({"colab": {"gpuType": "T4"}}, "", True),
        ({"kaggle": {"accelerator": "nvidiaTeslaT4"}}, "T4", False),
        ({"kaggle": {"accelerator": "gpu"}}, "P100", False),
        ({"kaggle": {"accelerator": "none"}}, "", True),
    ],
)
def test_the_gpu(metadata, gpu, has_bf16):
    with notebook_file(["pass"]) as path:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"metadata": metadata}))
        environment = Environment(read_document(path))
        assert (environment.gpu, environment.has_bf16) == (gpu, has_bf16)
