"""Find a recipe by name, path or git reference, and load it with all that it uses."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.model.wording import quoted, unknown
from nbpatch.recipe.definition import Recipe
from nbpatch.recipe.git import GitReference
from nbpatch.recipe.load import load_recipe
from nbpatch.recipe.nodes import Node, parse_yaml, read_yaml
from nbpatch.recipe.sources import SUFFIXES, RecipeFolder, SearchPaths, name_of, sources

__all__ = ["Recipe", "find_recipe", "recipe_from_text"]

MAX_USE_DEPTH = 20


def find_recipe(name_or_path: str | Path, search_paths: SearchPaths = ()) -> Recipe:
    loader = _Loader(search_paths)
    return loader.load(loader.locate(str(name_or_path), user=None))


def recipe_from_text(text: str, name: str = "recipe", search_paths: SearchPaths = ()) -> Recipe:
    """Load YAML as if it were the file NAME.yaml."""
    loader = _Loader(search_paths)
    return load_recipe(parse_yaml(text, f"{name}.yaml"), loader.used)


@dataclass
class _Loader:
    search_paths: SearchPaths
    loading: list[Path] = field(default_factory=list)
    loaded: dict[Path, Recipe] = field(default_factory=dict)

    def load(self, path: Path) -> Recipe:
        real = path.resolve()
        if real not in self.loaded:
            self.loading.append(real)
            self.loaded[real] = load_recipe(read_yaml(path), self.used)
            self.loading.pop()
        return self.loaded[real]

    def used(self, node: Node) -> Recipe:
        reference = node.text()
        try:
            path = self.locate(reference, self.loading[-1] if self.loading else None)
        except NbpatchError as error:
            raise NbpatchError(error.problem.under(node.place)) from None
        if (real := path.resolve()) in self.loading:
            cycle = [*self.loading[self.loading.index(real) :], real]
            names = " -> ".join(step.stem for step in cycle)
            raise node.error(f"a cycle of `use`: {names}", "Remove one of them.")
        if len(self.loading) >= MAX_USE_DEPTH:
            raise node.error(f"`use` is nested more than {MAX_USE_DEPTH} recipes deep.")
        return self.load(path)

    def locate(self, reference: str, user: Path | None) -> Path:
        """The file that `reference` means, on the command line or inside the recipe `user`."""
        if git := GitReference.parse(reference):
            return _in_repository(git)
        if reference.endswith((".ipynb", ".py")):
            raise NbpatchError(
                f"{reference} is not a recipe", advice="Name the recipe first, then the files."
            )
        path = Path(user.parent if user else "", os.path.expanduser(reference))  # noqa: PTH111
        if reference.lower().endswith(SUFFIXES) or "/" in reference or os.sep in reference:
            if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long name)
                raise NbpatchError(
                    f"there is no recipe file {quoted(str(path))}", advice="Check the path."
                )
            return path
        itself = None
        for source in self._sources(user):
            found = source.file_named(reference)
            # A recipe may wrap the one of its own name that it shadows.
            if found and found.resolve() != user:
                return found
            itself = itself or found
        if itself:
            return itself
        for suffix in SUFFIXES:
            if os.path.isfile(f"{path}{suffix}"):  # noqa: PTH113
                return Path(f"{path}{suffix}")
        names = {name_of(file) for source in self._sources(user) for file in source.files()}
        raise NbpatchError(unknown("recipe", reference, sorted(names)))

    def _sources(self, user: Path | None) -> Iterator[RecipeFolder]:
        # Its own folder comes first, so that a set of recipes means the same in every project.
        beside = [RecipeFolder(str(user.parent), user.parent)] if user else []
        return chain(beside, sources(self.search_paths))


def _in_repository(git: GitReference) -> Path:
    if git.inside.endswith(SUFFIXES):
        if not (git.root() / git.inside).is_file():
            raise NbpatchError(f"that revision has no file {git.inside}", file=git)
        return git.root() / git.inside
    folder, _, name = git.inside.rpartition("/")
    source = RecipeFolder(str(git), replace(git, inside=folder).folder())
    if found := source.file_named(name):
        return found
    names = [name_of(file) for file in source.files()]
    if not name:
        raise NbpatchError(f"add #NAME to choose a recipe: {', '.join(names)}", file=git)
    raise NbpatchError(unknown("recipe", name, names), file=git)
