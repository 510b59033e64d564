"""What a batch keeps from one file to the next, and what it lets go."""

import gc
import json
import tracemalloc

import pytest

from tests.cli.project import NO_RUN, SETTINGS, TRAINING, invoke, notebook, statuses, write

OUTPUT_BYTES = 3_000_000
SET_LR = ("apply", "set-lr", ".", "--set=lr=0.05")


def with_large_output(name, sources):
    content = json.loads(notebook(name, sources).read_bytes())
    printed = {"output_type": "stream", "name": "stdout", "text": "x" * OUTPUT_BYTES}
    content["cells"][0]["outputs"] = [printed]
    write(name, json.dumps(content))


@pytest.mark.parametrize(
    "command", [SET_LR, (*SET_LR, "--diff"), (*SET_LR, "--diff", "--follow"), ("inspect", ".")]
)
def test_no_file_stays_in_memory_until_garbage_is_collected(command, in_tmp_path):
    notebook("a.ipynb")
    invoke(*command, "--no-cache")  # for its imports
    with_large_output("a.ipynb", (SETTINGS, TRAINING))
    with_large_output("b.ipynb", NO_RUN)
    gc.disable()
    tracemalloc.start()
    try:
        done = invoke(*command, "--no-cache")
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert done.returncode == 0
    assert kept < OUTPUT_BYTES


def test_each_file_is_cached_with_the_listing_that_another_asked_for_first(
    in_tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    for name in ("a.ipynb", "b.ipynb"):
        notebook(name, ["import lab\nlab.train(1e-3)"])
    assert statuses(*SET_LR, "--diff")[1] == {"a.ipynb": "skipped", "b.ipynb": "skipped"}
    body = TRAINING.replace("\n", "\n    ")
    write("lab.py", f"import torch\nSTEPS = 4\ndef train(LR):\n    {body}\n")
    found = statuses(*SET_LR, "--diff")[1]
    assert (found["a.ipynb"], found["b.ipynb"]) == ("changed", "changed")
