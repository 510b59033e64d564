import codecs
import contextlib
import json

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nbpatch.model.errors import NbpatchError
from nbpatch.recipe import load
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe, recipe_from_text
from nbpatch.recipe.sources import built_in

STEPS = "steps: [set: {lr: 1}]"
SCHEMA = json.loads(json.dumps(load.SCHEMA))
WHOLE = """\
version: 1
name: team
description: Café defaults.
params:
  lr: {type: float, default: 6e-4, max: 1}
  project: {type: str, default: no, choices: [no, llm]}
steps:
  - use: cosine-decay
    with: {min_lr_ratio: 0.05}
  - set: {lr: $lr, max_grad_norm: {at_most: 1.0}}
  - assign: {PROJECT: $project}
  - rewrite:
      find: $F($$$ARGS, verbose=$_)
      where: {F: lib.$_}
      replace: $F($$$ARGS)
    optional: true
  - insert:
      after: step
      code: |
        if $loss > $lr:
            print(f"{$loss} in $project")
    when: {framework: torch}
examples:
  - before: x = 1
"""


def rewrite(**keys):
    return f"steps:\n- rewrite: {json.dumps(keys)}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "recipe.yaml: the recipe is empty"),
        ("- a", "line 1: expected 'key: value' pairs, found a list"),
        ("name: a", "'steps' is missing"),
        ("steps: []", "at least one step"),
        (f"version: 2\nfuture: 1\n{STEPS}", "line 1: this is recipe version '2'"),
        (f"{STEPS}\nparam: {{}}", "line 2: unknown key 'param'; did you mean 'params'"),
        (f"{STEPS}\n{STEPS}", "line 2: duplicate key 'steps', first on line 1"),
        (f"{STEPS}\n---\n{STEPS}", "line 3: a second YAML document"),
        ("steps:\n\t- set: {lr: 1}", "line 2: not valid YAML.*\n.*not tabs"),
        ("steps: !!python/object:os.system []", "no YAML tags"),
        ("steps:\n- rewirte: {}", "line 2: .*did you mean 'rewrite'"),
        ("steps:\n- set: {lr: 1}\n  use: warmup", "exactly one of"),
        ("steps:\n- set: {max_norm: 1}", "did you mean 'max_grad_norm'"),
        ("steps:\n- set: {lr:1}", "space after the colon"),
        ("steps:\n- set:\n    lr: -1", "line 3: lr: -1 is negative"),
        ("steps:\n- set: {schedule: cosin}", "did you mean 'cosine'"),
        ("steps:\n- set: {lr: {at_least: 1, at_most: 2}}", "also `otherwise`"),
        ("params: {rate: {type: float}}\nsteps: [set: {lr: $rat}]", "line 2.*did you mean 'rate'"),
        (f"params: {{a: {{type: flaot}}}}\n{STEPS}", "did you mean 'float'"),
        (
            f"params: {{a: {{type: int, max: 1, default: 2}}}}\n{STEPS}",
            "the default of a: 2 is out",
        ),
        (f"params: {{loss: {{type: int}}}}\n{STEPS}", "is a role"),
        ("steps:\n- use: warmupp", "line 2: unknown recipe 'warmupp'; did you mean 'warmup'"),
        ("steps:\n- use: set-lr", "line 2: set-lr needs lr"),
        ("steps:\n- use: set-lr\n  with: {lrr: 1}", "line 3: .*did you mean 'lr'"),
        ("steps:\n- {set: {lr: 1}, when: {framework: pytorch}}", "did you mean 'torch'"),
        ("steps:\n- assign: {A: two words}", "needs quotes inside"),
        ("steps:\n- insert: {after: stepp, code: a}", "did you mean 'step'"),
        ("steps:\n- insert: {after: setup, code: a}", "write `at: setup`"),
        ("steps:\n- insert: {at: setup, code: $modle.a}", "did you mean 'model'"),
        ("steps:\n- insert: {at: setup, code: a b}", "not valid Python"),
        (rewrite(find="f(", replace="g"), "line 2: find: not valid Python"),
        (rewrite(find="f()"), "needs `replace`"),
        (rewrite(find="$X", replace="g"), "bare hole"),
        (rewrite(find="f($X)", replace="g($Y)"), r"captures no \$Y; it has \$X"),
        (rewrite(find="f($$$X)", replace="g($X)"), r"captures no \$X"),
        (rewrite(find="f($_)", replace="g($_)"), "captures nothing"),
        (rewrite(find="f($A, $B)", replace="f($B, $A)"), "second run"),
        (rewrite(find="x = $$$A", replace="g"), "stands for arguments"),
        (rewrite(find="f($X)", replace="g", where={"Y": "a"}), r"where: `find` captures no \$Y"),
        (rewrite(find="f", replace="g", imports="numpy"), "not an import"),
        (rewrite(find="1" + "+1" * 100, replace="g"), "nested more than"),
    ],
)
def test_an_authors_mistake_is_named_with_its_line(text, message):
    with pytest.raises(NbpatchError, match=message):
        recipe_from_text(text)


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 1_000_001, "at most 1,000,000 bytes"),
        ("[" * 500_000, "nested more than 20 levels"),
        ("- " * 400_000, "nested more than 20 levels"),
        (ALIAS_BOMB, "with its aliases expanded"),
        ("a: &a [*a]", "no finished anchor"),
    ],
    ids=["size", "brackets", "dashes", "aliases", "alias cycle"],
)
def test_limits(text, message):
    with pytest.raises(NbpatchError, match=message):
        recipe_from_text(text)


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + WHOLE.encode(),
        WHOLE.encode("utf-16"),
        WHOLE.replace("\n", "\r\n").encode(),
        f"---\n{WHOLE}---\n".encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "document marks"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "a.yaml").write_bytes(data)
    assert bind(find_recipe(tmp_path / "a.yaml"), {}) == bind(recipe_from_text(WHOLE), {})


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "a.yaml").write_bytes(WHOLE.encode("cp1252"))
    with pytest.raises(NbpatchError, match="line 3: not UTF-8"):
        find_recipe(tmp_path / "a.yaml")


PIECES = ["", "$", "$$$", "$X", "[]", "{}", "[", ": ", "- ", "\n", "'", '"', "*a", "&a ", "~", "\\"]
PIECES += ["auto", "-", "(", ")", "#", "\ud800", "\x7f", "<<: ", "{a: b}", ",", "  "]
DAMAGE = st.tuples(st.integers(0, len(WHOLE)), st.integers(0, 12), st.sampled_from(PIECES))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(DAMAGE, min_size=1, max_size=3))
def test_a_damaged_recipe_loads_or_gets_an_error_that_names_its_file(damage):
    text = WHOLE
    for at, length, piece in damage:
        text = text[:at] + piece + text[at + length :]
    try:
        recipe = recipe_from_text(text)
    except NbpatchError as error:
        assert str(error).startswith("recipe.yaml")
    else:
        with contextlib.suppress(NbpatchError):
            assert bind(recipe, {})


@pytest.mark.parametrize("path", built_in()[0].files(), ids=lambda path: path.stem)
def test_the_schema_accepts_each_built_in_recipe(path):
    jsonschema.validate(yaml.safe_load(path.read_text(encoding="utf-8")), SCHEMA)


def test_the_schema_is_sound_and_rejects_an_unknown_key():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    jsonschema.validate(yaml.safe_load(WHOLE), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"steps": [{"set": {"rate": 1}}]}, SCHEMA)
