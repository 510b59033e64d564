"""Data loaders: whether they have a length, and what their data sets yield."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nbpatch.analysis import calls, members
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import (
    Arguments,
    Call,
    Generator,
    Instance,
    Op,
    Table,
    Unknown,
    Value,
    as_call,
    as_op,
)
from nbpatch.training.known.datasets import CORPORA, Corpus

STREAM_MAKERS = ("to_iterable_dataset", "WebDataset", "WebLoader", "IterableDataset")
DATA_PIPES = re.compile(r"torchtext\.datasets\.[A-Z]\w*|torchdata\.datapipes\.iter\.File\w+")
BARE_BASES = ("IterableDataset", "Dataset", "Sampler", "object", "ABC", "Iterable", "Iterator")
PARTS_OF_A_CORPUS = ("take", "select", "shard", "filter")
STREAM_WRAPPERS = ("split_dataset_by_node", "IterableDatasetShard", "skip_first_batches")


@dataclass
class Loader:
    """`items` comes from the data set's `__iter__` or `__getitem__`, `size` from `__len__`."""

    call: Call
    items: Value | None
    size: Value | None
    reads: list[Call]  # the calls that its methods make

    @classmethod
    def probe(cls, machine: Machine, call: Call) -> Loader:
        dataset, first = call.argument("dataset", 0), len(machine.trace.calls)

        def run(name: str, *args: Value) -> Value | None:
            method = members.own_attribute(machine, dataset, name) if dataset else None
            if not method:
                return None
            return machine.speculate(lambda: calls.call(machine, method, Arguments(list(args))))

        items = run("__iter__") or run("__getitem__", Unknown("it is an index"))
        return cls(call, items, run("__len__"), machine.trace.calls[first:])

    @property
    def dataset(self) -> Value | None:
        return self.call.argument("dataset", 0)

    @property
    def batch_size(self) -> Value:
        return self.call.argument_or("batch_size", 1, 1)

    @property
    def drops_last(self) -> bool:
        return self.call.argument_or("drop_last", None, False).known is True

    @property
    def is_plain(self) -> bool:
        """Whether it goes through the whole data set once, in batches of `batch_size`."""
        samplers = (self.call.keywords.get(name) for name in ("sampler", "batch_sampler"))
        return not (self.call.open or any(each and each.known is not None for each in samplers))

    def ingredients(self) -> Iterator[Value]:
        """Everything that the data is made from."""
        for start in (self.dataset, self.items, *self.reads):
            if start:
                yield from sources(start)


def has_length(value: Value) -> bool | None:
    answers = {_has_length(root) for root in value.alternatives}
    return answers.pop() if len(answers) == 1 else None


def why_no_length(value: Value) -> str:
    call = as_call(value)
    if sampler := _sampler(call) if call else None:
        return f"the sampler of {value.text}, `{sampler.text}`, has no length"
    return f"{value.text} is a stream, which has no length"


def _sampler(loader: Call) -> Value | None:
    """A loader with a sampler asks that for its length."""
    given = (loader.keywords.get(name) for name in ("batch_sampler", "sampler"))
    sampler = next((each for each in given if each and each.known is not None), None)
    return sampler if sampler and has_length(sampler) is False else None


def _has_length(root: Value) -> bool | None:
    call = as_call(root)
    if call and call.short_name == "DataLoader":
        dataset = _sampler(call) or call.argument("dataset", 0)
        return has_length(dataset) if dataset else None
    if isinstance(root, Instance) and root.cls:
        if root.cls.find("__len__"):
            return True
        inherits_length = any(
            base.name.rpartition(".")[2] not in BARE_BASES for base in root.cls.foreign_bases
        )
        return False if root.cls.find("__iter__") and not inherits_length else None
    if isinstance(root, Generator) or is_stream(root):
        return False
    if isinstance(root, Op) and root.name in ("cycle", "count", "islice", "iter", "zip"):
        return False
    is_torch = call and call.name.startswith(("torch.", "torchvision."))
    return True if is_torch or isinstance(root, Table) else None


def is_stream(root: Value) -> bool:
    """Whether this is a streaming data set, or is derived from one by methods such as `map`."""
    if isinstance(root, Op) and root.name in ("item", "attr"):
        return is_stream(root.operands[0].root)
    call = as_call(root)
    if not call:
        return False
    streaming = call.keywords.get("streaming")
    if call.short_name in STREAM_MAKERS or (streaming and streaming.known is True):
        return True
    if DATA_PIPES.fullmatch(call.name):
        return True
    if call.short_name in STREAM_WRAPPERS and call.arguments:
        return is_stream(call.arguments[0].root)
    if call.short_name in ("interleave_datasets", "concatenate_datasets") and call.args:
        parts = call.args[0].root
        return isinstance(parts, Table) and any(is_stream(part.root) for part in parts.values())
    return bool(call.receiver and is_stream(call.receiver.root))


def known_corpus(loader: Loader) -> tuple[str, Corpus] | None:
    """The one well-known corpus that the loader streams, whole."""
    made = [root for root in dict.fromkeys(loader.ingredients()) if isinstance(root, Call)]
    loads = [call for call in made if call.short_name == "load_dataset"]
    if any(call.short_name in PARTS_OF_A_CORPUS for call in made):
        return None
    picks = (as_op(root, "item") for root in loader.ingredients())
    if any(
        pick and pick.operands[0].root in loads and pick.operands[1].known != "train"
        for pick in picks
    ):
        return None
    keys = set()
    for load in loads:
        path, name = load.argument("path", 0), load.argument("name", 1)
        split = load.keywords.get("split")
        is_part = (
            {"data_files", "data_dir"} & set(load.keywords)
            or load.args[2:]
            or (split and split.known != "train")
        )
        keys.add((path.known if path and not is_part else "", (name and name.known) or ""))
    key = keys.pop() if len(keys) == 1 else ("", "")
    return (" ".join(key).strip(), CORPORA[key]) if key in CORPORA else None
