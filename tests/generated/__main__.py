"""Patch thousands of generated notebooks, run each before and after, and count the wrong patches.

python -m tests.generated --pairs 3000 --seed 1000
"""

import gc
import importlib
import json
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from os import environ, times

import click

from tests.generated.claims import CLAIMS
from tests.generated.judging import judge, shrink
from tests.generated.notebooks import choose, compose
from tests.generated.observing import observe
from tests.harness.patching import apply


@click.command(help=__doc__.partition("\n")[0])
@click.option("--pairs", default=3000, help="How many pairs of a notebook and a recipe to judge.")
@click.option("--seed", default=1000, help="That of the first notebook.")
@click.option("--recipe", "recipes", multiple=True, type=click.Choice([*CLAIMS]))
@click.option("--show", help="Judge and print only the notebook with these habits, as JSON.")
@click.option("--refusals", is_flag=True, help="List the commonest reasons for refusing.")
def main(pairs, seed, recipes, show, refusals):
    recipes = recipes or tuple(CLAIMS)
    with tempfile.TemporaryDirectory() as cache:
        environ["XDG_CACHE_HOME"] = cache
        if show:
            return print_notebook(json.loads(show), recipes)
        load_once(recipes)
        sys.exit(survey(pairs, seed, recipes, refusals))


def load_once(recipes):
    """Import what every forked process would import."""
    for name in ("lightning", "transformers.trainer"):
        importlib.import_module(name)
    for recipe in recipes:
        observe(apply(recipe, compose({}), **CLAIMS[recipe][0])[1])
    gc.freeze()


def survey(pairs, first_seed, recipes, lists_refusals):
    results, reasons, faults, notebooks = Counter(), Counter(), [], 0
    for seed in count(first_seed):
        if results.total() >= pairs:
            break
        habits = choose(seed)
        verdicts = judge(habits, recipes)
        notebooks += bool(verdicts)
        results.update(verdict.result for verdict in verdicts)
        reasons.update((v.recipe, v.kind) for v in verdicts if v.result == "refused")
        for verdict in (each for each in verdicts if each.result == "wrong"):
            kind = verdict.recipe, verdict.kind
            if not any(
                known == kind and cause.items() <= habits.items() for known, cause in faults
            ):
                cause, least = shrink(habits, verdict)
                faults.append((kind, cause))
                print(f"--recipe {least.recipe} --show '{json.dumps(cause)}'")
                print("   ", " ".join(least.detail.split())[:300], flush=True)
    for (recipe, reason), number in reasons.most_common(40 * lists_refusals):
        print(f"{number:5} {recipe}: {reason}")
    counts = ", ".join(
        f"{results[key]} {key}" for key in ("right", "already so", "refused", "wrong")
    )
    seeds = f"seeds {first_seed}-{seed - 1}"
    print(f"{results.total()} pairs on {notebooks} notebooks, {seeds}: {counts}.")
    print(f"{time.process_time() + sum(times()[2:4]):.0f} CPU seconds.")
    return bool(results["wrong"])


def print_notebook(habits, recipes):
    for verdict in judge(habits, recipes):
        outcome, cells = apply(verdict.recipe, compose(habits), "all", **CLAIMS[verdict.recipe][0])
        print("\n# %%\n".join(cells), *outcome.warnings, verdict, sep="\n")


main()
