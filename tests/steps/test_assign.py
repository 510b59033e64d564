import pytest

from tests.harness.patching import becomes, refused, unchanged


def assign(**values):
    return {"assign": {name.replace("__", "."): value for name, value in values.items()}}


@pytest.mark.parametrize("code", ["f(SEED=1)", "# SEED = 1", "def f(SEED=1): ...", "a.SEED = 1"])
def test_other_things_of_that_name_stay(code):
    unchanged(assign(SEED="7"), code)


def test_the_same_value_in_another_spelling_stays():
    unchanged(assign(LR="3e-4", NAME='"a"'), "LR = 0.0003\nNAME = 'a'", "unchanged")


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("SEED", "SEED   = {}   # fixed"),
        ("SEED", "SEED: int = {}"),
        ("SEED", "EPOCHS, SEED = 3, {}"),
        ("SEED", "SEED = {}\ndef f():\n    SEED = 2\nclass A:\n    SEED = 3"),
        ("SEED", "def main():\n    SEED = {}"),
        ("SEED", "SEED = 0  # nbpatch: ignore\nSEED = {}"),
        ("SEED", '%%time\nSEED = {} #@param {{type:"integer"}}'),
        ("CFG__seed", "seed = 0\nclass CFG:\n    seed = {}"),
        ("cfg__seed", "cfg = load()\ncfg.seed = {}"),
        ("cfg__seed", "cfg = {{'depth': 2, 'seed': {}}}"),
        ("cfg__seed", "class C:\n    seed: int = 0\ncfg = C(seed={})"),
        ("cfg__seed", "class C:\n    seed: int = {}\ncfg = C(other=1)"),
        ("cfg__seed", "class C:\n    def __init__(self):\n        self.seed = {}\ncfg = C()"),
    ],
)
def test_the_value_changes_where_it_is_given(name, code):
    becomes(assign(**{name: "7"}), code.format(1), code.format(7))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("SEED = 1\nSEED = 2", "2 places.\ncell 1, line 1: it is set here.\ncell 1, line 2"),
        ("SEED = 1\ndef f():\n    global SEED\n    SEED = 2", "2 places"),
        ("SEED = 1\nSEED += 1", "2 places"),
        ("class A:\n    SEED = 1\nclass B:\n    SEED = 2", "2 places"),
        ("SEED = OTHER = 1", "no assignment of its own"),
        ("for SEED in range(3): ...", "no assignment of its own"),
        ("from config import SEED", "no assignment of its own"),
        ("SEED = 1  # nbpatch: ignore", "nbpatch: ignore"),
        (["SEED = 1", "SEED = ("], "does not parse"),
    ],
)
def test_doubt_is_refused(code, words):
    refused(assign(SEED="7"), code, words)


def test_a_value_must_be_known_where_it_is_written():
    refused(assign(LR="LR * 2"), "LR = 1", "worked out from LR itself")
    refused(assign(LR="BASE"), "LR = 1\nBASE = 2", "not set yet.\ncell 1, line 2")
    refused(assign(LR="BASE"), "LR = 1", "needs `BASE`")
    becomes(assign(OUT="os.getcwd()"), "OUT = 1", "import os\n\nOUT = os.getcwd()")


def test_half_of_the_variables_is_no_match_to_pass_over():
    refused(assign(A="1", SEED="7"), "A = 0\nseed = 1", "Did you mean seed?")


def test_a_colab_form_that_does_not_offer_the_value_is_pointed_out():
    code = 'SIZE = "{}"  # @param ["s", "m"]'
    assert not becomes(assign(SIZE='"m"'), code.format("s"), code.format("m")).warnings
    outcome = becomes(assign(SIZE='"l"'), code.format("s"), code.format("l"))
    assert "does not offer the new value" in outcome.warnings[0]
