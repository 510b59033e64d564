"""What a rate feeds, by each way that its number can take."""

import pytest

from nbpatch.frameworks.discovery import analyse
from nbpatch.notebook.files import document_from_sources


def labels_fed_by_first_value(code):
    program, _ = analyse(document_from_sources([f"import torch\n{code}"]))
    _, first = program.trace.assignments[0]
    return {use.label for use in program.uses.of(first)}


@pytest.mark.parametrize("rate", ["0.5", "5", "torch.rand(1)"])
@pytest.mark.parametrize(
    "code",
    [
        "torch.f(fed=rate)",
        "torch.f(fed=rate * 2)",
        "torch.f(fed=2 * -rate)",
        "torch.f(fed=rate.real)",
        "torch.f(fed=torch.g()[rate])",
        "torch.f(fed=torch.g() if True else rate)",
        "torch.f(fed=[1, rate])",
        "def same(x): return x\ntorch.f(fed=same(rate))",
        "def f(x=rate): torch.f(fed=x)\nf()",
        "other = rate\n" + "other = other\n" * 40 + "torch.f(fed=other)",
        "count = 0\nwhile input():\n torch.f(fed=count)\n count = max(count, rate)",
    ],
)
def test_each_use_is_found_and_no_other(rate, code):
    others = "torch.f(other=torch.g().shape[0], third=0.5)"
    assert labels_fed_by_first_value(f"rate = {rate}\n{code}\n{others}") == {"fed"}
