"""The commands that run a notebook, on one that trains on a GPU."""

import json

import pytest

from tests.cli.project import invoke
from tests.diagnose.samples import on_gpu, write
from tests.gpu import NEEDS_GPU

pytestmark = [*NEEDS_GPU, pytest.mark.usefixtures("in_tmp_path")]


def report(command, source, *options):
    done = invoke(command, write(".", source), *options, "--format=json")
    return json.loads(done.stdout)["files"][0]


@pytest.mark.parametrize("recipe", ["mixed-precision", "tf32", "ema"])
def test_the_run_confirms_what_a_recipe_claims(recipe):
    found = report("validate", on_gpu("sequential"), f"--recipe={recipe}")
    assert (found["verdict"], found["device"][:4]) == ("pass", "cuda")
    assert {claim["status"] for claim in found["claims"]} == {"confirmed"}


def test_tune_finds_a_rate_that_learns():
    found = report("tune", on_gpu("regression", {"lr=2e-2": "lr=1e-6"}), "--fix")
    assert (found["written"], found["comparison"]["outcome"]) == (True, "better")


def test_diagnose_proves_a_mend():
    source = on_gpu("sequential", {"nn.Linear(32, 12))": "nn.Linear(32, 12), nn.Softmax(dim=1))"})
    found = report("diagnose", source, "--fix")
    assert [cause["code"] for cause in found["causes"]] == ["softmax-before-cross-entropy"]
    assert (found["verdict"], found["written"]) == ("mended", True)


NAN_FOR_A_BINARY_LOSS = {
    "binary_cross_entropy_with_logits(unet(image)": "binary_cross_entropy(unet(image).sigmoid()",
    "class Segmenter": "slides = (slides + 0.7).sqrt()\nclass Segmenter",
}


@pytest.mark.parametrize(
    ("source", "code"),
    [
        (on_gpu("sequential", {"kind[:800]": "kind[:800] + 1"}), "targets-out-of-range"),
        (on_gpu("pixels", NAN_FOR_A_BINARY_LOSS), "nan-in-data"),
    ],
    ids=["labels", "nan"],
)
def test_the_cause_of_a_device_side_assert_is_named(source, code):
    assert [cause["code"] for cause in report("diagnose", source)["causes"]] == [code]
