"""The length of a run over a stream, estimated from the number of tokens."""

from __future__ import annotations

import re

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.numeric import inputs, sources, walk
from nbpatch.analysis.operators import operate
from nbpatch.analysis.values import (
    UNKNOWN,
    Call,
    Choice,
    Const,
    Instance,
    NewLiteral,
    Op,
    Value,
    as_op,
    signature,
)
from nbpatch.model.errors import Refusal
from nbpatch.training.data import Loader, known_corpus
from nbpatch.training.loop.counts import Length, times
from nbpatch.training.program import Program
from nbpatch.training.setting import origin

WORLD_SIZE = "torch.distributed.get_world_size()"
CONVENTIONAL = re.compile(r"(?i)seq(uence)?_?len|block_size|context|max_len|ctx|window_size")


def corpus_tokens(loader: Loader | None) -> NewLiteral | None:
    found = known_corpus(loader) if loader else None
    if not found:
        return None
    name, corpus = found
    remark = f"{name}, from {corpus.source}"
    return NewLiteral(corpus.tokens, spell(corpus.tokens), "tokens_per_epoch", remark)


def process_count(
    program: Program, loader: Loader | None, accelerator: Call | None
) -> Value | None:
    """How many processes share the data, if several may."""
    for part in loader.ingredients() if loader else ():
        if isinstance(part, Call) and part.short_name == "split_dataset_by_node":
            return part.argument("world_size", 2)
    if accelerator and loader and loader.call in program.library.prepared:
        return Op("attr", (accelerator, Const("num_processes")))
    groups = [call for call in program.calls("init_process_group") if call.moment.live]
    if not groups:
        return None
    asked = [call for call in program.calls("get_world_size") if call.moment.live]
    if all(frame.kind != "branch" for frame in groups[0].moment.path):
        given = groups[0].keywords.get("world_size")
        return given or next(iter(asked), None) or NewLiteral(UNKNOWN, WORLD_SIZE)
    # The run may be on one process, so only a variable that is set either way is safe.
    scope = groups[0].moment.scope
    for _, value in scope.items():
        parts = sources(value) if isinstance(value.root, Choice) else ()
        is_count = 1 in (each.number for each in value.alternatives)
        if is_count and any(part in asked or part.known == "WORLD_SIZE" for part in parts):
            return value
    return None


def estimate(
    tokens: NewLiteral,
    loader: Loader | None,
    window: Value | None,
    epochs: Value,
    given: Value | None,
    processes: Value | None,
) -> Length:
    if not loader:
        raise Refusal(
            "cannot tell the batch size, so tokens cannot be turned into steps",
            advice="The loop does not run over a DataLoader. Give --set total_steps=N instead.",
        )
    seq_len, how = (given, "given") if given else _sequence_length(loader)
    factors = {
        "batch size": loader.batch_size,
        "accumulation": window,
        "sequence length": seq_len,
        "processes": processes,
    }
    per_epoch = operate("FloorDiv", tokens, times(*filter(None, factors.values())))
    described = [f"tokens an epoch: {tokens.constant:,} ({tokens.remark or 'given'})"]
    for name, value in (*factors.items(), ("epochs", epochs)):
        if value:
            source = [str(origin(value) or ""), how if value is seq_len else ""]
            shown = value.text or "as launched" if value.number is None else f"{value.number:,}"
            described.append(f"{name}: {shown} ({', '.join(filter(None, source)) or 'default'})")
    return Length(times(per_epoch, epochs), "an estimate from tokens", False, per_epoch, described)


def _sequence_length(loader: Loader) -> tuple[Value, str]:
    cut: list[Value] = []
    padded: list[Value] = []
    for root in loader.ingredients():
        if isinstance(root, Op) and root.name == "slice":
            cut += _named_counts(root.operands[1])
        elif isinstance(root, Call) and "max_length" in root.keywords:
            padded.append(root.keywords["max_length"])
    candidates = {signature(value): value for value in cut or padded}
    if len(candidates) == 1:
        how = "the windows that the data set cuts" if cut else "the tokenizer's max_length"
        return next(iter(candidates.values())), how
    dataset = loader.dataset.root if loader.dataset else None
    made = loader.call if not isinstance(dataset, Call) else dataset
    named = [(value.text, value) for value in candidates.values()] or [
        *made.keywords.items(),
        *(dataset.store.items() if isinstance(dataset, Instance) else ()),
        *((value.text, value) for value in made.args),
    ]
    usual = {signature(value): value for name, value in named if CONVENTIONAL.search(str(name))}
    if len(usual) == 1:
        return next(iter(usual.values())), "picked by its name"
    raise Refusal(
        "cannot tell how long the sequences are",
        loader.call.place,
        "the data set cuts no windows of one length that can be traced",
        "Give it with --set seq_len=N, or give --set total_steps=N.",
    )


def _named_counts(bound: Value) -> list[Value]:
    """The sizes in a slice's end: `n` in `[: n + 1]` and in `[i : i + n]`."""
    counts = []
    for part in walk([bound]):
        is_leaf = not inputs(part.root) or not as_op(part, "Add", "Sub", "Mult")
        is_size = (part.number or 0) > 2 or (part.number is None and CONVENTIONAL.search(part.text))
        if is_leaf and is_size and (isinstance(part.root, Const) or part.number is None):
            counts.append(part)
    return list({value.root: value for value in reversed(counts)}.values())
