import shutil
import subprocess
import sys

import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.recipe.bind import bind
from nbpatch.recipe.catalog import catalog
from nbpatch.recipe.find import find_recipe
from nbpatch.recipe.sources import sources


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def sets_lr(lr):
    return f"steps: [set: {{lr: {lr}}}]"


def lr_of(name, search_paths=()):
    return bind(find_recipe(name, search_paths), {})[0].settings["lr"].value


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def repository(tmp_path):
    """At the tag v1 the rate is 1, and on the branch it has moved to 2."""
    folder = tmp_path / "shared recipes"
    write(folder / "recipes/team.yaml", "steps: [use: base]")
    git(folder, "init", "-b", "main")
    for lr in (1, 2):
        write(folder / "recipes/base.yaml", f"steps: [assign: {{LR: {lr}}}]")
        git(folder, "add", ".")
        git(folder, "commit", "-m", "Change the rate")
    git(folder, "tag", "v1", "HEAD~")
    return folder


def test_the_nearer_source_wins_and_the_catalog_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    user = write(tmp_path / "nbpatch/recipes/warmup.yml", sets_lr(1)).parent
    team = write(tmp_path / "team/any.yaml", f"name: warmup\n{sets_lr(2)}").parent
    write(team / "environment.yml", "dependencies: [torch]")
    assert (lr_of("warmup"), lr_of("warmup", [team])) == (1, 2)
    listings = {listing.name: listing for listing in catalog(sources([team]))}
    assert listings["warmup"].shadows == [str(user), "built in"]
    assert "environment" not in listings


def test_shadowing_does_not_reach_into_a_built_in_and_may_wrap_one(tmp_path):
    write(tmp_path / "warmup.yaml", "steps: [{use: warmup, with: {warmup_steps: 5}}]")
    assert bind(find_recipe("warmup", [tmp_path]), {})[0].settings["warmup_steps"].value == 5
    assert bind(find_recipe("fix-stuck-loss", [tmp_path]), {}) == bind(
        find_recipe("fix-stuck-loss"), {}
    )


def test_a_package_offers_recipes_without_being_imported(tmp_path, monkeypatch):
    write(tmp_path / "acme/__init__.py", "raise SystemExit")
    write(tmp_path / "acme/recipes/acme-lr.yaml", sets_lr(3))
    write(tmp_path / "acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
    write(tmp_path / "acme-1.dist-info/entry_points.txt", "[nbpatch.recipes]\na = acme.recipes\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert lr_of("acme-lr") == 3


def test_a_built_in_loads_without_the_slow_imports():
    code = (
        "import sys; from nbpatch.recipe.find import find_recipe; find_recipe('fix-stuck-loss');"
        "print({'importlib.metadata', 'jsonschema', 'libcst'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_cycles_are_named(tmp_path):
    write(tmp_path / "a.yaml", "steps: [use: b]")
    write(tmp_path / "b.yaml", "steps: [use: ./a.yaml]")
    write(tmp_path / "c.yaml", "steps: [use: c]")
    with pytest.raises(NbpatchError, match=r"b.yaml, line 1: a cycle of `use`: a -> b -> a"):
        find_recipe(tmp_path / "a.yaml")
    with pytest.raises(NbpatchError, match="c -> c"):
        find_recipe(tmp_path / "c.yaml")


def test_recipes_that_multiply_each_other_are_cut_short(tmp_path):
    write(tmp_path / "r0.yaml", sets_lr(1))
    for n in range(1, 15):
        write(tmp_path / f"r{n}.yaml", "steps:\n" + f"- use: r{n - 1}\n" * 9)
    with pytest.raises(NbpatchError, match="more than 1000 steps"):
        find_recipe(tmp_path / "r14.yaml")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cosine_decay", "did you mean 'cosine-decay'"),
        ("train.ipynb", "Name the recipe first"),
        ("missing.yaml", "there is no recipe file"),
        ("a" * 5000 + ".yaml", "there is no recipe file"),
        ("a\0b", "unknown recipe"),
    ],
    ids=range(5),
)
def test_what_is_no_recipe(name, message):
    with pytest.raises(NbpatchError, match=message):
        find_recipe(name)


@pytest.mark.parametrize("inside", ["team", "recipes/team", "recipes/team.yaml"])
def test_a_commit_is_pinned(repository, inside):
    commit = git(repository, "rev-parse", "--short", "HEAD")
    recipe = find_recipe(f"git+{repository.as_uri()}@{commit}#{inside}")
    assert bind(recipe, {})[0].values == {"LR": "2"}


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("#team", "pin a revision"),
        ("@main#team", "a branch moves"),
        ("@v1#teem", "did you mean 'team'"),
        ("@v1", "add #NAME to choose a recipe: base, team"),
        ("@v1#../a.yaml", "must lie in the repository"),
        ("-gone@v1#team", "git failed"),
    ],
)
def test_bad_git_references(repository, tail, message):
    with pytest.raises(NbpatchError, match=message):
        find_recipe(f"git+{repository.as_uri()}{tail}")


def test_two_projects_share_a_repositorys_recipe_even_offline(repository, tmp_path):
    def run(project, *arguments):
        script = write(project / "train.py", "LR = 0\n")
        command = [sys.executable, "-m", "nbpatch", *arguments]
        subprocess.run(command, cwd=project, check=True, capture_output=True)
        return script.read_text()

    pinned = f"git+{repository.as_uri()}@v1"
    write(tmp_path / "one/nbpatch.toml", f'recipe-paths = ["{pinned}"]')
    assert run(tmp_path / "one", "apply", "team", "train.py") == "LR = 1\n"
    shutil.rmtree(repository)
    write(tmp_path / "two/pyproject.toml", f'[tool.nbpatch]\nrecipes = ["{pinned}#team"]')
    assert run(tmp_path / "two", "check", "--fix") == "LR = 1\n"
