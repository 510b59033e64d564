import pytest
import torch

from tests.harness.patching import apply, refused
from tests.harness.running import train
from tests.mend.catalogue import cases, cells_of, parameters_of


def value_after(cells, expression):
    return train([*cells, f"result = {expression}"])["result"]


def mended(case):
    parameters = parameters_of(case)
    outcome, cells = apply(case["recipe"], cells_of(case), **parameters)
    assert outcome.status == "changed", outcome.reason
    print(*(change.after for change in outcome.changes), sep="\n# %%\n")
    again = apply(case["recipe"], cells, **parameters)[0]
    assert again.status in ("unchanged", "skipped"), again.reason or again.changes
    return cells


@pytest.mark.parametrize("case", cases(lambda case: "holds" in case))
def test_a_mend_cures_the_run_and_a_second_changes_nothing(case):
    cells = mended(case)
    assert value_after(cells, case["holds"])
    assert not value_after(cells_of(case), case["holds"])
    for expected in case.get("reads", ()):
        assert expected in "\n".join(cells)


@pytest.mark.parametrize("case", cases(lambda case: "same" in case))
def test_other_readers_get_what_they_got(case):
    def numbers(cells):
        # With a rate of 0, both sides keep the weights that they start with.
        still = [cell.replace("lr=0.05", "lr=0.0") for cell in cells]
        values = value_after(still, f"[{case['same']}]")
        return torch.cat([torch.as_tensor(each).flatten().float() for each in values]).tolist()

    before, after = numbers(cells_of(case)), numbers(mended(case))
    assert after == pytest.approx(before, abs=1e-5)


@pytest.mark.parametrize("case", cases(lambda case: "refused" in case))
def test_what_cannot_be_mended_with_certainty_is_refused(case):
    refused(case["recipe"], cells_of(case), case["refused"], **parameters_of(case))


def test_a_new_layer_warns_that_old_weights_will_not_load():
    (case,) = (
        each.values[0] for each in cases(lambda case: "model[-2].out_features" in case["code"])
    )
    cells = cells_of(case)
    assert not apply("add-activation", cells)[0].warnings
    outcome, _ = apply("add-activation", [*cells, "model.load_state_dict(torch.load('old.pt'))"])
    assert "will not load" in outcome.warnings[0]
