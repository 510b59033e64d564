import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nbpatch.model.errors import NbpatchError
from nbpatch.project.config import Policy, find_config

PYPROJECT = """
[tool.nbpatch]
recipes = ["clip-grad-norm"]
recipe-paths = ["team-recipes"]
set = { max_grad_norm = 1.0, lr = 3e-4 }

[[tool.nbpatch.overrides]]
files = ["finetune/**"]
set = { max_grad_norm = 0.5 }
run = "all"

[[tool.nbpatch.overrides]]
files = ["*-draft.ipynb"]
recipes = []
"""


def config_of(folder, data, name="nbpatch.toml"):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return find_config(folder)


def test_overrides_apply_in_order_and_numbers_keep_their_spelling(tmp_path):
    config = config_of(tmp_path, PYPROJECT, "pyproject.toml")
    assert config.recipe_paths == (tmp_path / "team-recipes",)
    assert config.policy_for(tmp_path / "a.ipynb") == Policy(
        ("clip-grad-norm",), {"max_grad_norm": "1.0", "lr": "3e-4"}
    )
    assert config.policy_for(tmp_path / "finetune/x/a-draft.ipynb") == Policy(
        (), {"max_grad_norm": "0.5", "lr": "3e-4"}, "all"
    )


def test_the_nearest_file_that_speaks_of_nbpatch_wins(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/pyproject.toml").write_text("[broken")
    (tmp_path / "a/pyproject.toml").write_text('[project]\ndependencies = ["nbpatch"]')
    config_of(tmp_path, PYPROJECT, "pyproject.toml")
    assert find_config(tmp_path / "a/b/x.ipynb").path == tmp_path / "pyproject.toml"
    assert config_of(tmp_path, "").path == tmp_path / "nbpatch.toml"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding, tmp_path):
    plain = config_of(tmp_path, PYPROJECT, "pyproject.toml").policy
    saved = PYPROJECT.replace("\n", "\r\n").encode(encoding)
    assert config_of(tmp_path, saved, "pyproject.toml").policy == plain


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("recipe_paths = []", "did you mean 'recipe-paths'"),
        ('[[overrides]]\nfiles = ["a"]\nsett = {}', r"overrides\[1\].*did you mean 'set'"),
        ("[[overrides]]\nrun = 1", "needs the files"),
        ('[overrides]\nfiles = ["a"]', "double brackets"),
        ('recipes = "warmup"', "list of strings"),
        ("run = 0", "from 1"),
        ("run = true", "from 1"),
        ("version = 2", "newer nbpatch"),
        ("set = { lr = 2020-01-01 }", "`set.lr` must be"),
        ("[tool.nbpatch]\nrun = 1", "top level"),
        ("\nrecipes = [“warmup”]", "line 2.*curly quotes"),
        ("run\xa0= 1", "non-breaking"),
        (r"exclude = ['archive\old']", "backslash"),
        ('exclude = ["!"]', "bad pattern"),
        (b"\n# caf\xe9", "line 2 is not UTF-8"),
        pytest.param("run = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("set.lr = 0x" + "f" * 9000, "64 bits", id="huge value"),
        pytest.param("#" * 1_000_001, "at most", id="long"),
    ],
)
def test_a_bad_config_names_the_file_and_the_cause(text, message, tmp_path):
    with pytest.raises(NbpatchError, match=rf"(?s)nbpatch\.toml: .*{message}"):
        config_of(tmp_path, text)


KEYS = st.sampled_from(["recipes", "set", "run", "recipe-paths", "exclude", "overrides", "files"])
PATTERNS = st.text("*/[]!-^az.#~ ", max_size=6).map(lambda text: f"'{text}'")
VALUES = st.recursive(
    PATTERNS | st.sampled_from(["1", "-1", "nan", "true", "07:00:00", '"\\u0000"', '"~\\u0000"']),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(KEYS, inner, max_size=3).map(
            lambda table: "{" + ", ".join(f"{k} = {v}" for k, v in table.items()) + "}"
        )
    ),
)
LISTS = st.lists(PATTERNS, max_size=2).map(lambda items: f"[{', '.join(items)}]")
TABLES = st.dictionaries(KEYS, VALUES | LISTS, max_size=2).map(
    lambda table: "\n".join(f"{key} = {value}" for key, value in table.items())
)


@pytest.mark.filterwarnings("error")
@settings(
    derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
@given(TABLES | st.binary(max_size=20))
def test_any_file_is_a_config_or_a_clear_error(tmp_path, data):
    try:
        config = config_of(tmp_path, data)
    except NbpatchError as error:
        assert str(error).startswith(str(tmp_path / "nbpatch.toml"))
    else:
        assert config.excludes(tmp_path / "a.ipynb") in (True, False)
        assert isinstance(config.policy_for(tmp_path / "a.ipynb"), Policy)
