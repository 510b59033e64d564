"""From flags and config to the steps for each file. Flags beat config."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nbpatch.engine.job import Job
from nbpatch.model.errors import NbpatchError
from nbpatch.model.wording import unknown
from nbpatch.project.config import Config, Configs, Policy, find_config
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import Recipe, find_recipe
from nbpatch.recipe.model import Step


def follows(file: Path, flag: bool | None) -> bool:
    """Whether edits may land in the files that `file` reads: as --follow says, or its config."""
    return bool(find_config(file).policy_for(file).follow) if flag is None else flag


class Planner:
    """Makes every job before any runs, so that a bad recipe or config leaves all files alone."""

    def __init__(self, flags: Policy, configs: Configs) -> None:
        self._flags = flags
        self._configs = configs
        self._recipes: dict[tuple[str, Path | None], Recipe] = {}
        self._steps: dict[tuple[object, ...], tuple[Step, ...]] = {}

    def job(self, file: Path) -> Job:
        config = self._configs.of(file)
        policy = config.policy_for(file).overridden_by(self._flags)
        if not policy.recipes:
            return Job(file, (), skip="the config names no recipe for it.")
        key = (config.path, policy.recipes, *policy.arguments.items())
        if key not in self._steps:
            self._steps[key] = tuple(self._bind(policy, config))
        return Job(file, self._steps[key], policy.run, follow=bool(policy.follow))

    def check_names(self, files: Sequence[Path]) -> None:
        """Raises for a recipe that does not exist, or a parameter that no recipe would take."""
        configs = {config.path: config for config in map(self._configs.of, files or [Path()])}
        recipes = [r for config in configs.values() for r in self._named_recipes(config)]
        if not recipes:
            raise NbpatchError(
                "no recipe to check",
                advice='Put recipes = ["clip-grad-norm"] in nbpatch.toml or under '
                "[tool.nbpatch] in pyproject.toml, or give --recipe NAME.",
            )
        taken = {name for recipe in recipes for name in recipe.params}
        names = ", ".join(dict.fromkeys(recipe.name for recipe in recipes))
        for name in self._flags.arguments:
            if name not in taken:
                raise NbpatchError(f"{names}: {unknown('parameter', name, sorted(taken))}")

    def _named_recipes(self, config: Config) -> list[Recipe]:
        if self._flags.recipes:
            return [self._recipe(name, config) for name in self._flags.recipes]
        policies = [config.policy, *(policy for _, policy in config.overrides)]
        recipes = [self._recipe(name, config) for each in policies for name in each.recipes or ()]
        taken = sorted({name for recipe in recipes for name in recipe.params})
        for name in (name for policy in policies for name in policy.arguments):
            if recipes and name not in taken:
                raise NbpatchError(
                    f"in `set`: {unknown('parameter', name, taken)}", file=config.path
                )
        return recipes

    def _bind(self, policy: Policy, config: Config) -> Iterator[Step]:
        for name in policy.recipes or ():
            recipe = self._recipe(name, config)
            arguments = {k: v for k, v in policy.arguments.items() if k in recipe.params}
            try:
                yield from bind(recipe, arguments)
            except NbpatchError as error:
                if self._flags.recipes and arguments.keys() <= self._flags.arguments.keys():
                    raise
                advice = f"{error.problem.advice} The config is {config.path}.".lstrip()
                raise NbpatchError(replace(error.problem, advice=advice)) from None

    def _recipe(self, name: str, config: Config) -> Recipe:
        key = (name, config.path)
        if key not in self._recipes:
            self._recipes[key] = self._find(name, config)
        return self._recipes[key]

    def _find(self, name: str, config: Config) -> Recipe:
        if self._flags.recipes or config.path is None:
            # A recipe that is typed may be the file's project's, or that of the user's folder.
            search_paths = (*config.recipe_paths, *self._configs.of(Path()).recipe_paths)
            return find_recipe(name, tuple(dict.fromkeys(search_paths)))
        beside = config.path.parent / name
        try:
            is_file = os.path.isfile(beside)  # noqa: PTH113 - pathlib raises for a long name
            return find_recipe(beside if is_file else name, config.recipe_paths)
        except NbpatchError as error:
            raise NbpatchError(error.problem.under(f"{config.path}: in `recipes`")) from None
