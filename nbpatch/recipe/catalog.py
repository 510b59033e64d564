"""Every recipe that can be found by name, with where it comes from and what it shadows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import field
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.model.frozen import frozen
from nbpatch.recipe.definition import Recipe
from nbpatch.recipe.find import find_recipe
from nbpatch.recipe.nodes import read_yaml
from nbpatch.recipe.sources import RecipeFolder, SearchPaths, name_of


@frozen
class Listing:
    """`recipe` is None where the file has an `error`. `shadows` names the sources it hides."""

    name: str
    path: Path
    source: str
    recipe: Recipe | None
    error: str = ""
    shadows: list[str] = field(default_factory=list)


def catalog(sources: Iterable[RecipeFolder], search_paths: SearchPaths = ()) -> list[Listing]:
    listings: dict[str, Listing] = {}
    by_any_name: dict[str, Listing] = {}
    for source in sources:
        for path in filter(may_be_recipe, source.files()):
            name = name_of(path)
            if first := by_any_name.get(name):
                if first.path.resolve() != path.resolve():
                    first.shadows.append(
                        source.label if source.label != first.source else path.name
                    )
                continue
            listings[name] = by_any_name[name] = listing_of(path, source.label, search_paths)
            by_any_name.setdefault(path.stem, listings[name])
    return [listings[name] for name in sorted(listings)]


def listing_of(path: Path | str, source: str, search_paths: SearchPaths) -> Listing:
    try:
        recipe = find_recipe(path, search_paths)
    except NbpatchError as error:
        return Listing(Path(path).stem, Path(path), source, None, str(error))
    return Listing(recipe.name, Path(recipe.file), source, recipe)


def may_be_recipe(path: Path) -> bool:
    """False for sound YAML of another kind, such as an environment.yml in the same folder."""
    try:
        content = read_yaml(path).content
    except NbpatchError:
        return True
    return isinstance(content, dict) and ("steps" in content or "examples" in content)
