"""The folders that hold recipes, in the order in which they are searched."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator, Sequence
from pathlib import Path

import platformdirs

from nbpatch.model.errors import NbpatchError
from nbpatch.model.frozen import frozen
from nbpatch.recipe.git import GitReference
from nbpatch.recipe.nodes import read_yaml

SUFFIXES = (".yaml", ".yml")
ENTRY_POINT_GROUP = "nbpatch.recipes"
BUILT_IN = "built in"

SearchPaths = Sequence[Path | str]


@frozen
class RecipeFolder:
    label: str
    folder: Path

    def files(self) -> list[Path]:
        found = (path for suffix in SUFFIXES for path in self.folder.glob(f"[!.]*{suffix}"))
        return sorted(path for path in found if path.is_file())

    def file_named(self, name: str) -> Path | None:
        """The file with this stem or, failing that, the one that declares this name."""
        files = self.files()
        by_stem = (path for path in files if path.stem == name)
        by_name = (path for path in files if self.label != BUILT_IN and name_of(path) == name)
        return next(by_stem, None) or next(by_name, None)


def name_of(path: Path) -> str:
    try:
        declared = read_yaml(path).mapping().get("name")
        return declared.text() if declared else path.stem
    except NbpatchError:
        # A broken file is reported when it is asked for, and does not hide its neighbours.
        return path.stem


def sources(search_paths: SearchPaths = ()) -> Iterator[RecipeFolder]:
    """Lazily, so that a built-in recipe is found with no scan of the installed packages."""
    for path in search_paths:
        if reference := GitReference.parse(str(path)):
            yield RecipeFolder(str(reference), reference.folder())
        elif Path(path).is_dir():
            yield RecipeFolder(str(path), Path(path))
        else:
            raise NbpatchError(
                f"recipe-paths: {path} is not a folder", advice="Create it, or remove it."
            )
    user_folder = platformdirs.user_config_path("nbpatch", appauthor=False) / "recipes"
    yield RecipeFolder(str(user_folder), user_folder)
    yield from built_in()

    from importlib.metadata import entry_points

    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        label = f"package {entry.dist.name if entry.dist else entry.name}"
        yield from (RecipeFolder(label, folder) for folder in _package_folders(entry.module))


def built_in() -> list[RecipeFolder]:
    spec = importlib.util.find_spec("nbpatch.builtin")
    assert spec and spec.origin
    return [RecipeFolder(BUILT_IN, Path(spec.origin).parent)]


def _package_folders(module: str) -> list[Path]:
    """Where a package lies, found without importing it: recipes run no code."""
    top, *below = module.split(".")
    spec = importlib.util.find_spec(top)
    roots = (spec and spec.submodule_search_locations) or []
    return [Path(root, *below) for root in roots]
