"""`nbpatch recipes`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

import click

from nbpatch.cli import exits, options
from nbpatch.cli.terminal import show
from nbpatch.model.errors import NbpatchError
from nbpatch.project.config import find_config
from nbpatch.recipe.catalog import Listing, catalog, listing_of, may_be_recipe
from nbpatch.recipe.find import find_recipe
from nbpatch.recipe.load import NAME, SCHEMA
from nbpatch.recipe.nodes import read_text
from nbpatch.recipe.sources import SUFFIXES, RecipeFolder, SearchPaths, sources
from nbpatch.report import recipes as render
from nbpatch.report.envelope import dump, report_json
from nbpatch.report.safe import printable

if TYPE_CHECKING:
    from nbpatch.engine.examples import ExampleResult


@click.group()
def command() -> None:
    """List, show, start and test recipes.

    \b
    Example:
      nbpatch recipes show fix-stuck-loss
    """


@command.command("list")
@options.format_option(["text", "json", "markdown"])
def list_recipes(format_name: str) -> None:
    """List the recipes, with where each comes from and what it shadows.

    \b
    Example:
      nbpatch recipes list
    """
    listings = catalog(sources(_search_paths()), _search_paths())
    if format_name == "text":
        show(render.list_text(listings))
    elif format_name == "json":
        show(report_json(map(render.fields, listings)), for_terminal=False)
    else:
        show(render.reference(listings), for_terminal=False)


@command.command("show")
@click.argument("name", shell_complete=options.complete_recipe)
@options.format_option(["text", "json"])
def show_recipe(name: str, format_name: str) -> None:
    """Show a recipe's parameters and steps.

    \b
    Example:
      nbpatch recipes show cosine-decay
    """
    recipe = find_recipe(name, _search_paths())
    path = Path(recipe.file)
    if format_name == "text":
        show(render.show_text(recipe, read_text(path)))
    else:
        listing = Listing(recipe.name, path, str(path.parent), recipe)
        show(report_json([render.fields(listing)]), for_terminal=False)


@command.command("new")
@click.argument("name")
def new_recipe(name: str) -> None:
    """Start NAME.yaml, in the config's first recipe folder if it has one, or else here.

    NAME may also be a path.

    \b
    Example:
      nbpatch recipes new team-defaults
    """
    path = Path(name if name.endswith(SUFFIXES) else f"{name}.yaml")
    if not NAME.fullmatch(path.stem):
        raise NbpatchError(
            f"{name!r} cannot name a recipe", advice="Use letters, digits, '-' and '_'."
        )
    if name == path.stem and (folders := _local_folders()):
        path = Path(os.path.relpath(folders[0] / path))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(files("nbpatch.recipe").joinpath("starter.yaml").read_bytes())
    except OSError as error:
        raise NbpatchError(
            f"cannot create {path}: {error.strerror}", advice="Choose another name."
        ) from None
    show(printable(f"Wrote {path}. Edit it, then run: nbpatch recipes test {path}\n"))


@command.command("schema")
def print_schema() -> None:
    """Print the JSON Schema of a recipe file, for an editor to check and complete it.

    \b
    Example:
      nbpatch recipes schema > recipe.schema.json
    """
    show(dump(SCHEMA), for_terminal=False)


@command.command("test")
@click.argument("paths", metavar="[PATH]...", nargs=-1, shell_complete=options.complete_recipe)
@options.format_option(["text", "json"])
def run_tests(paths: tuple[str, ...], format_name: str) -> None:
    """Run recipes' examples, and check that a second run of each changes nothing.

    PATH is a file, a folder or a recipe's name. With none, the project's own recipes are tested
    or, where it has none, all that `list` shows.

    \b
    Example:
      nbpatch recipes test team-recipes
    """
    from nbpatch.engine.examples import run_examples

    listings = [listing for path in paths for listing in _named(path)] or _by_default()
    tested = [(one, run_examples(one.recipe) if one.recipe else []) for one in listings]
    if format_name == "json":
        show(report_json(_test_fields(*pair) for pair in tested), for_terminal=False)
    else:
        show(printable("".join(_test_text(*pair) for pair in tested)))
    if any(listing.error for listing in listings):
        raise SystemExit(exits.EXIT_BAD_INPUT)
    if any(result.failure for _, results in tested for result in results):
        raise SystemExit(exits.EXIT_DIFFERENCES)


def _search_paths() -> SearchPaths:
    return find_config(Path()).recipe_paths


def _local_folders() -> list[Path]:
    return [path for path in _search_paths() if isinstance(path, Path)]


def _named(path: str) -> list[Listing]:
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a long name)
        return [listing_of(path, "", _search_paths())]
    found = [file for file in _files_under(Path(path)) if may_be_recipe(file)]
    if not found:
        raise NbpatchError(
            f"{path} holds no recipe", advice="Start one with `nbpatch recipes new NAME`."
        )
    return [listing_of(file, path, _search_paths()) for file in found]


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, below, _ in os.walk(folder):
        below[:] = sorted(name for name in below if not name.startswith("."))
        yield from RecipeFolder(parent, Path(parent)).files()


def _by_default() -> list[Listing]:
    own = catalog((RecipeFolder(str(path), path) for path in _local_folders()), _search_paths())
    # Other tools keep YAML with `steps` in a project's top folder, so only sound recipes count.
    here = catalog([RecipeFolder(".", Path())], _search_paths())
    own += [one for one in here if one.recipe and one.name not in {other.name for other in own}]
    return own or catalog(sources(_search_paths()), _search_paths())


def _test_text(listing: Listing, results: list[ExampleResult]) -> str:
    if listing.error:
        return f"error: {listing.error}\n"
    if not results:
        return f"{listing.name}: no examples\n"
    failed = [result for result in results if result.failure]
    lines = [f"{listing.name}: {len(results) - len(failed)} of {len(results)} examples passed"]
    for result in failed:
        name = f" ({result.example.name})" if result.example.name else ""
        place = f"{listing.path}, line {result.example.line}{name}"
        lines.append("  " + indent(f"{place}: failed: {result.failure}", "    ").lstrip())
    return "\n".join(lines) + "\n"


def _test_fields(listing: Listing, results: list[ExampleResult]) -> dict[str, object]:
    examples = [
        {"line": one.example.line, "name": one.example.name, "failure": one.failure or None}
        for one in results
    ]
    status = "error" if listing.error else "fail" if any(r.failure for r in results) else "pass"
    return {
        "path": str(listing.path),
        "name": listing.name,
        "status": status,
        "reason": listing.error or None,
        "examples": examples,
    }
