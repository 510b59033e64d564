"""Patch thousands of generated notebooks, run each before and after, and count the wrong patches.

python -m tests.generated --pairs 3000 --seed 1000
"""

import gc
import importlib
import json
import os
import sys
import tempfile
from collections import Counter, defaultdict
from functools import cache
from itertools import count
from pathlib import Path

import click

from tests.generated.claims import CLAIMS
from tests.generated.judging import RESULTS, judge, shrink
from tests.generated.notebooks import choose, compose
from tests.generated.observing import observe
from tests.harness.patching import apply

IMPORTS = {
    "accelerate": "accelerate",
    "lightning": "lightning",
    "transformers": "transformers.trainer",
}
REFUSALS_SHOWN = 40


@click.command(help=__doc__.partition("\n")[0])
@click.option("--pairs", default=3000, help="How many pairs of a notebook and a recipe to judge.")
@click.option("--seed", default=1000, help="That of the first notebook.")
@click.option("--recipe", "recipes", multiple=True, type=click.Choice([*CLAIMS]))
@click.option("--show", help="Judge and print only the notebook with these habits, as JSON.")
@click.option("--record", type=Path, help="Write each verdict but 'right' to this file.")
def main(pairs, seed, recipes, show, record):
    recipes = recipes or tuple(CLAIMS)
    with tempfile.TemporaryDirectory() as folder:
        # With a GPU visible, autograd starts threads that a forked process cannot use.
        os.environ.update(XDG_CACHE_HOME=folder, CUDA_VISIBLE_DEVICES="")
        if show:
            return print_notebook(json.loads(show), recipes)
        for recipe in recipes:  # Import what every forked process would import.
            observe(apply(recipe, compose({}), **CLAIMS[recipe][0])[1])
        sys.exit(survey(pairs, seed, recipes, record))


@cache
def load(framework):
    if framework:
        importlib.import_module(IMPORTS[framework])
    gc.freeze()


def survey(pairs, first_seed, recipes, record):
    """Whether any pair was wrong. Each new kind of fault is printed, with its fewest habits."""
    results, faults, lines, refusals = Counter(), [], [], defaultdict(list)
    for seed in count(first_seed):
        habits = choose(seed)
        load(habits.get("framework"))
        for verdict in judge(habits, recipes):
            results[verdict.result] += 1
            if verdict.result != "right":
                lines.append(f"{seed} {verdict.recipe}: {verdict.result}\n")
            if verdict.result == "wrong":
                report_if_new(habits, verdict, faults)
            if verdict.result == "refused":
                refusals[verdict.refusal].append((habits, verdict.recipe))
        if record:
            record.write_text("".join(lines), "utf-8")
        is_done = results.total() >= pairs
        if is_done or seed % 20 == 19:
            counts = ", ".join(f"{results[key]} {key}" for key in RESULTS)
            cost = f"{sum(os.times()[:4]):.0f} CPU seconds"
            click.echo(f"Seeds {first_seed} to {seed}: {results.total()} pairs, {counts}; {cost}.")
        if is_done:
            break
    print_commonest(refusals)
    return bool(results["wrong"])


def report_if_new(habits, verdict, faults):
    kind = verdict.recipe, verdict.kind
    if not any(known == kind and cause.items() <= habits.items() for known, cause in faults):
        cause, least = shrink(habits, verdict)
        faults.append((kind, cause))
        click.echo(f"--recipe {least.recipe} --show '{json.dumps(cause)}'")
        click.echo("    " + " ".join(least.detail.split())[:300])


def print_commonest(refusals):
    for reason, pairs in sorted(refusals.items(), key=lambda each: -len(each[1]))[:REFUSALS_SHOWN]:
        habits, recipe = min(pairs, key=lambda pair: len(pair[0]))
        click.echo(f"{len(pairs)} refused: {reason}")
        click.echo(f"    --recipe {recipe} --show '{json.dumps(habits)}'")


def print_notebook(habits, recipes):
    for verdict in judge(habits, recipes):
        outcome, cells = apply(verdict.recipe, compose(habits), "all", **CLAIMS[verdict.recipe][0])
        print("\n# %%\n".join(cells), *outcome.warnings, verdict, sep="\n")


main()
