import pytest

from nbpatch.validate.options import Options
from nbpatch.validate.trials.lab import Lab
from tests.validate.trials.notebooks import document


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="package")
def lab(folder):
    """One for all, so that torch is imported once. Its budget never runs out."""
    with Lab(document(folder), Options(steps=30, device="cpu", budget=1e6, jobs=2)) as shared:
        yield shared
