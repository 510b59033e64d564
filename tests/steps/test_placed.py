import pytest
from click.testing import CliRunner

from nbpatch.cli.main import cli
from nbpatch.model.errors import NbpatchError
from nbpatch.recipe.find import recipe_from_text
from tests.harness.patching import apply, notebook_file, patched, refused, unchanged
from tests.mend.catalogue import PRELUDE

STACK = "fit(nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.1), nn.Linear(8, 4)), F.cross_entropy)"
SQUASHED = "fit(nn.Sequential(nn.Linear(8, 4), nn.Softmax(1)), F.cross_entropy)"


def test_a_team_can_take_every_call_of_a_kind_out():
    outcome, cells = apply("unwrap: {of: dropout}", [PRELUDE, STACK])
    assert (outcome.status, cells[1]) == ("changed", STACK.replace(" nn.Dropout(0.1),", ""))


def test_a_layer_that_is_called_twice_goes_with_its_calls():
    code = "drop = nn.Dropout()\nfit(Net(), lambda out, y: F.mse_loss(drop(out), drop(y)))"
    cells = apply("unwrap: {of: dropout}", [PRELUDE, code])[1]
    assert cells[1] == "fit(Net(), lambda out, y: F.mse_loss(out, y))"


def test_an_argument_is_found_by_its_position():
    cells = patched(
        "argument: {of: DataLoader, set: {shuffle: true}}",
        [PRELUDE, f"DataLoader(table, 4, False)\n{STACK}"],
    )
    assert "batch_size=32, shuffle=True)" in cells[0] and "DataLoader(table, 4, True)" in cells[1]


def test_an_argument_that_may_be_positional_or_unpacked_is_refused():
    step = "argument: {of: make, set: {bias: false}}"
    refused(step, [PRELUDE, f"make(1, 2, 3)\n{STACK}"], "given by position")
    refused(step, [PRELUDE, f"make(**load())\n{STACK}"], "unpacked")


def test_a_line_with_several_candidates_is_refused_with_their_places():
    outcome = refused(
        "add-activation",
        [PRELUDE, "fit(nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 4), Head()), F.mse_loss)"],
        "cannot tell where",
        at="2:1",
    )
    assert "`nn.Linear(8, 8)` is at 2:1:18-1:33" in outcome.reason


def test_a_place_with_nothing_to_mend_is_no_match_and_a_sound_run_is_left_alone():
    assert (
        "nothing here" in unchanged("drop-output-activation", [PRELUDE, SQUASHED], at="9:1").reason
    )
    unchanged("drop-output-activation", [PRELUDE, STACK], "unchanged")


def test_a_file_that_trains_nothing_is_skipped():
    assert "no PyTorch training run" in unchanged("clear-gradients", "print(1)").reason


def test_only_the_chosen_run_is_mended():
    cells = apply("drop-output-activation", [PRELUDE, SQUASHED, SQUASHED], run=2)[1]
    assert ["Softmax" in cell for cell in cells[1:]] == [True, False]


def test_an_ignored_line_stays():
    refused("drop-output-activation", [PRELUDE, f"{SQUASHED}  # nbpatch: ignore"], "ignore")


def test_a_mend_in_a_module_needs_follow():
    module = "from torch import nn\n\nmodel = nn.Sequential(nn.Linear(8, 4), nn.Softmax(1))\n"
    code = [PRELUDE, "from nets import model\nfit(model, F.cross_entropy)"]
    refused("drop-output-activation", code, "--follow", files={"nets.py": module})
    with notebook_file(code, {"nets.py": module}) as path:
        CliRunner().invoke(cli, ["apply", "drop-output-activation", str(path), "--follow"])
        assert path.with_name("nets.py").read_text() == module.replace(", nn.Softmax(1)", "")


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("unwrap: {of: relu, at: cell three}", "Write CELL:LINE"),
        ("unwrap: {of: relu, cause: relu-on-outptu}", "relu-on-output"),
        ("wrap: {of: Linear, code: torch.relu(x)}", r"\$value exactly once"),
        ("wrap: {code: torch.relu($value)}", "to say where it acts"),
        ("move: {of: step, to: elsewhere}", "end-of-epoch"),
        ("mend: {name: causal-masks}", "causal-mask"),
        ("mend: {name: causal-mask, with: {axis: 1}}", "option of causal-mask"),
    ],
)
def test_a_bad_step_is_an_error_on_load(step, words):
    with pytest.raises(NbpatchError, match=words):
        recipe_from_text(f"steps:\n  - {step}")
