"""The mend for inputs and labels that are shuffled, drawn or split apart from each other."""

from __future__ import annotations

import ast

from nbpatch.analysis.values import as_call, as_op
from nbpatch.faults.flow import Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.mend.losses import is_loss
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch

_PERMUTES = ("randperm", "permutation")
_DRAWS = (*_PERMUTES, "randint", "integers", "choice")
_PAIRS = ("TensorDataset", "zip", "train_test_split")


def parts_the_rows(flow: Flow, at: Fragment) -> bool:
    return isinstance(at.node, ast.Call) and bool(
        _second_draw(flow, at)
        or _lone_shuffle(flow, at)
        or _is_zipped_and_shuffled(flow, at)
        or _is_split_alone(flow, at)
    )


def pair_rows(patch: Patch, at: Fragment, options: Options) -> None:
    flow = patch.flow
    if second := _second_draw(flow, at):
        patch.replace(second, at.target.text if at.target else patch.named(at, "rows"))
    elif found := _lone_shuffle(flow, at):
        _shuffle_both(patch, at, *found)
    elif at.called_name == "DataLoader":
        patch.set_argument(at, "shuffle", 2, "False")
        patch.warn(at, "this no longer shuffles. One loader over a TensorDataset of both could.")
    else:
        patch.set_argument(at, "random_state", None, "0")


def _indexed(flow: Flow, draw: Fragment) -> list[Fragment]:
    """The arrays whose rows a draw picks."""
    uses = flow.code.reads(draw.target) if draw.target else [draw]
    picks = (use.enclosing(ast.Subscript) for use in uses)
    return [
        each.receiver for each in picks if each and each.receiver and not each.receiver.holds(draw)
    ]


def _is_paired(flow: Flow, one: Fragment, other: Fragment) -> bool:
    """Whether they are one batch's input and target, or are put into one data set."""
    losses = [call for call in flow.code.written_calls if is_loss(flow, call)]
    return other.text in _partners(flow, one.text) or any(
        _is_target(flow, loss, other) for loss in losses
    )


def _is_target(flow: Flow, loss: Fragment, array: Fragment) -> bool:
    for call in flow.code.traced(loss):
        made = flow.chain(flow.makers(call.argument("target", 1)))
        if any(each.fragment and each.fragment.receiver == array for each in made):
            return True
    return False


def _second_draw(flow: Flow, at: Fragment) -> Fragment | None:
    """The same draw, made again in this block for the rows of another array."""
    if at.called_name not in _DRAWS or len(mine := _indexed(flow, at)) != 1:
        return None
    start = at.block.index(at.statement)
    for other in (each for line in at.block[start : start + 4] for each in line.walk()):
        is_later = other.called_name == at.called_name and other.span > at.span
        theirs = _indexed(flow, other) if is_later else []
        if len(theirs) == 1 and theirs[0].text != mine[0].text:
            is_alike = (
                other.text.replace(theirs[0].text, mine[0].text) == at.text or other.text == at.text
            )
            if is_alike and (
                _is_paired(flow, mine[0], theirs[0]) or _is_paired(flow, theirs[0], mine[0])
            ):
                return other
    return None


def _partners(flow: Flow, name: str) -> list[str]:
    """The other arrays that go into a data set beside this one."""
    found: list[str] = []
    for call in flow.code.written_calls:
        if call.called_name in _PAIRS and isinstance(call.node, ast.Call):
            bases = [_base(call.beside(each)) for each in call.node.args]
            found += [each for each in bases if each != name] if name in bases else []
    return list(dict.fromkeys(filter(None, found)))


def _base(rows: Fragment) -> str:
    """The `x` of `torch.tensor(x[:800]).float()`."""
    if rows.called_name in ("tensor", "from_numpy", "as_tensor", "FloatTensor", "LongTensor"):
        inner = rows.argument("data", 0)
        return _base(inner) if inner else ""
    if rows.receiver:
        return _base(rows.receiver)
    return rows.text if isinstance(rows.node, ast.Name) else ""


def _lone_shuffle(flow: Flow, at: Fragment) -> tuple[Fragment, list[str]] | None:
    """An array that is put in a new order, and its partners that are not."""
    if at.called_name == "shuffle" and at.parent == at.statement:
        arrays = [each] if (each := at.argument("x", 0)) else []
    else:
        arrays = _indexed(flow, at) if at.called_name in _PERMUTES else []
        picked = arrays[0].parent if len(arrays) == 1 else None
        arrays = arrays if picked and picked.target and picked.target.text == arrays[0].text else []
    if not arrays or not isinstance(arrays[0].node, ast.Name):
        return None
    if any(_second_draw(flow, each) == at for line in at.block for each in line.walk()):
        return None
    earlier = [
        name
        for name in _partners(flow, arrays[0].text)
        if any(each.place < at.place for each in flow.code.mentions(name))
    ]
    # Shuffling both after the same seed is a known way to keep them together.
    reseeds = any(
        each.called_name in ("seed", "manual_seed", "set_state")
        for line in at.block[at.block.index(at.statement) :][:3]
        for each in line.walk()
    )
    is_remade = any(
        each.place > at.place and each.target and each.target.text in earlier
        for each in flow.code.fragments
        if isinstance(each.node, ast.expr) and not isinstance(each.node, ast.Name)
    )
    is_second = at.called_name != "shuffle" and is_remade
    return (arrays[0], earlier) if earlier and not (reseeds or is_second) else None


def _shuffle_both(patch: Patch, at: Fragment, array: Fragment, partners: list[str]) -> None:
    if at.called_name != "shuffle":
        order = at.target.text if at.target else patch.named(at, "order")
        return patch.insert(
            "after", array, "\n".join(f"{each} = {each}[{order}]" for each in partners)
        )
    if not at.receiver or patch.code.dotted(at.receiver) == "random":
        patch.refuse(at, "this shuffles a list alone", "Shuffle the pairs instead.")
    twins = [
        each
        for each in at.block
        if each.place > at.place
        and each.text in (f"{at.receiver.text}.shuffle({name})" for name in partners)
    ]
    if any(
        each.text.startswith(f"{at.receiver.text}.shuffle({name})")
        for each in at.block
        if each.place < at.place
        for name in partners
    ):
        return None  # the first of the two is mended, and takes this one with it
    order = patch.new_name("order", at)
    lines = [f"{order} = {at.receiver.text}.permutation(len({array.text}))"]
    lines += [f"{name} = {name}[{order}]" for name in (array.text, *partners)]
    patch.insert("before", at, "\n".join(lines))
    for statement in (at, *twins):
        patch.remove(statement)
    return None


def _is_zipped_and_shuffled(flow: Flow, at: Fragment) -> bool:
    """One of two loaders of single arrays that a loop walks side by side."""
    flag = at.argument("shuffle", 2) if at.called_name == "DataLoader" else None
    for loop in flow.code.program.trace.loops if flag and flag.literal is True else ():
        zipped = as_op(loop.value, "zip")
        loaders = [as_call(each) for each in zipped.operands] if zipped else []
        sets = [as_call(each.argument("dataset", 0)) if each else None for each in loaders]
        is_paired = any(
            each and each.short_name == "TensorDataset" and each.args[1:] for each in sets
        )
        if any(each and each.node is at.node for each in loaders) and not is_paired:
            return True
    return False


def _is_split_alone(flow: Flow, at: Fragment) -> bool:
    def is_alone(call: Fragment) -> bool:
        return call.called_name == "train_test_split" and not call.argument("", 1)

    splits = [each for each in flow.code.written_calls if is_alone(each)] if is_alone(at) else []
    seeds = {given.text if (given := each.argument("random_state")) else "" for each in splits}
    unshuffled = any(each.argument("shuffle") for each in splits)
    return len(splits) == 2 and not unshuffled and (len(seeds) > 1 or "" in seeds)
