import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbpatch.model.errors import NbpatchError
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe, recipe_from_text
from nbpatch.recipe.model import Auto, Bound, Number


def settings_of(name, **arguments):
    steps = bind(find_recipe(name), arguments)
    return {key: value for step in steps for key, value in getattr(step, "settings", {}).items()}


def inserted(code, kind, value):
    steps = [{"insert": {"after": "step", "code": code}}]
    recipe = recipe_from_text(json.dumps({"params": {"p": {"type": kind}}, "steps": steps}))
    return bind(recipe, {"p": value})[0].parts[0].code


def test_spelling_and_auto_pass_through_use():
    found = settings_of("fix-stuck-loss", total_tokens="6B", min_lr_ratio="5e-2")
    assert found["lr"] == found["warmup_steps"] == Auto()
    assert found["total_tokens"] == Number(6_000_000_000, "6_000_000_000")
    assert found["min_lr_ratio"] == Number(0.05, "5e-2")


def test_bounds():
    one = Number(1.0, "1.0")
    assert settings_of("require-clipping") == {"max_grad_norm": Bound(None, one, one)}
    assert settings_of("require-warmup") == {"warmup_steps": Bound(Number(1, "1"), None, Auto())}


@pytest.mark.parametrize("betas", ["[0.9, 0.95]", "'(0.9, 0.95)'"])
def test_betas_are_a_pair(betas):
    (step,) = bind(recipe_from_text(f"steps: [set: {{betas: {betas}}}]"), {})
    assert [number.text for number in step.settings["betas"]] == ["0.9", "0.95"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("set-lr", {}, "set-lr needs lr .*\n.* --set lr=VALUE"),
        ("set-lr", {"lr": "-1"}, "set-lr: lr: -1 is negative. It must be above 0"),
        ("set-lr", {"lr": "0"}, "out of range"),
        ("warmup", {"warmup_step": "1"}, "did you mean 'warmup_steps'"),
        ("fix-stuck-loss", {"max_grad_norm": "auto"}, "max_grad_norm: it has no automatic value"),
        ("cosine-decay", {"total_steps": "9", "total_tokens": "9"}, "both give the length"),
        ("require-warmup", {"min_warmup_steps": "9", "warmup_steps": "5"}, "outside the bound"),
    ],
)
def test_bad_arguments(name, arguments, message):
    with pytest.raises(NbpatchError, match=message):
        bind(find_recipe(name), arguments)


def test_when_and_optional_reach_the_steps_of_a_used_recipe(tmp_path):
    (tmp_path / "inner.yaml").write_text(
        "steps: [{set: {lr: 1}, when: {framework: [torch, lightning], precision: bf16}}]"
    )
    (tmp_path / "outer.yaml").write_text(
        "steps: [{use: inner, optional: yes, when: {framework: torch, optimizer: [SGD, Adam]}}]"
    )
    (step,) = bind(find_recipe(tmp_path / "outer.yaml"), {})
    assert (step.recipe, step.optional) == ("inner", True)
    assert step.when == {
        "framework": ("torch",),
        "optimizer": ("SGD", "Adam"),
        "precision": ("bf16",),
    }


@pytest.mark.parametrize(
    ("code", "kind", "value", "written"),
    [
        ("f($p, $loss.item())", "str", "a$loss", 'f("a\\x24loss", $loss.item())'),
        ("f('${p}_$HOME')", "str", "it's", "f('it\\'s_$HOME')"),
        ("x = 1  # $p", "str", "a\nimport os", "x = 1  # a import os"),
        ('f"{$loss:.{$p}f} $p"', "int", "3", 'f"{$loss:.{3}f} 3"'),
        ("$p ** 2, $p.real", "int", "-1", "(-1) ** 2, (-1).real"),
        ("f($p, 2 * $p)", "code", "a + b", "f(a + b, 2 * (a + b))"),
        ("f($p)", "code", "a, b", "f((a, b))"),
        ("f($p)", "bool", "no", "f(False)"),
        ("$p.step()", "name", "cfg.opt", "cfg.opt.step()"),
    ],
)
def test_values_are_written_for_where_they_stand(code, kind, value, written):
    assert inserted(code, kind, value) == written


@pytest.mark.parametrize(
    ("code", "kind", "value"),
    [
        ("f($p)", "name", "os.system('x')"),
        ("f($p)", "code", "a; b"),
        ("f($p)", "code", "a  # b"),
        ("f($p)", "code", "a) + (b"),
        ("f($p)", "float", "auto"),
        ("f(r'$p')", "str", "'"),
        ("f'{1:$p}'", "str", "{x}"),
    ],
)
def test_a_value_that_cannot_be_written_safely_is_an_error(code, kind, value):
    with pytest.raises(NbpatchError, match="recipe: p: "):
        inserted(code, kind, value)


def test_required_parameters_may_be_all_that_tells_two_patterns_apart():
    recipe = recipe_from_text(
        "params: {old: {type: name}, new: {type: name}}\n"
        "steps: [rewrite: {find: $old, replace: $new}]"
    )
    (step,) = bind(recipe, {"old": "a.b", "new": "c"})
    assert (step.find, step.replace) == ("a.b", "c")


def test_assign_takes_yamls_words_for_pythons():
    (step,) = bind(recipe_from_text("steps: [assign: {A: true, B: null, C: False}]"), {})
    assert step.values == {"A": "True", "B": "None", "C": "False"}


STRINGS = ["$p", "'$p'", '"""$p"""', 'f"$p"', "f'{$p}'", "r'$p'", "$p  # $p", """f'{"$p"}'"""]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(STRINGS), st.text("a'\"\\{}$#\n\r\0 é\u2028", max_size=6))
def test_text_stays_text(template, text):
    try:
        code = inserted(f"x = {template}", "str", text)
    except NbpatchError:
        assert "r'" in template or "{" in template
    else:
        namespace = {}
        exec(code, namespace)
        assert namespace["x"] == text


def test_text_stays_text_when_it_is_passed_to_a_code_parameter(tmp_path):
    (tmp_path / "inner.yaml").write_text("params: {v: {type: code}}\nsteps: [assign: {X: $v}]")
    (tmp_path / "outer.yaml").write_text(
        "params: {t: {type: str}}\nsteps: [{use: inner, with: {v: $t}}]"
    )
    (step,) = bind(find_recipe(tmp_path / "outer.yaml"), {"t": "exit()"})
    assert step.values == {"X": '"exit()"'}
