from contextlib import ExitStack
from functools import cache

import pytest

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.observe import EXAMINATION
from nbpatch.notebook.files import read_document
from nbpatch.validate.options import Options
from nbpatch.validate.trial import Plugin, Trial
from nbpatch.validate.trials.lab import Lab
from tests.diagnose.samples import write

FRAMEWORKS = (
    "import accelerate, lightning, peft, trl\nfrom transformers import LlamaForCausalLM, Trainer"
)


@pytest.fixture(scope="package")
def document(tmp_path_factory):
    return cache(lambda source: read_document(write(tmp_path_factory.mktemp("case"), source)))


@pytest.fixture(scope="package")
def examine(document):
    """Runs a document under the examination. Each set of libraries is imported once."""
    with ExitStack() as stack:

        @cache
        def lab(imports):
            options = Options(device="cpu", budget=1e6, jobs=1)
            return stack.enter_context(Lab(document(imports), options))

        def run(given):
            code = "".join(cell.source for cell in given.cells)
            is_plain = not any(name in code for name in ("accelerate", "lightning", "transformers"))
            trial = Trial(given, plugins=(Plugin(EXAMINATION, {"passive": False}),))
            (result,) = lab("import torch" if is_plain else FRAMEWORKS).run([trial])
            evidence = result.reports[EXAMINATION]
            assert evidence["errors"] == []
            return Case(result.record, evidence, is_whole=not result.failure)

        yield run
