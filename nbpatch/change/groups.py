"""Splitting each of an optimizer's parameter groups in two."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call, Table, Value, as_op
from nbpatch.change.editor import Editor
from nbpatch.model.errors import Refusal
from nbpatch.training.optimizer import PARAMETER_METHODS, Optimizer
from nbpatch.training.schedule.schedule import Schedule

Test = Callable[[str], str]  # from a parameter's name in the code, to a condition on it


@dataclass
class Split:
    """Parameters that pass `moves` get `option`; those that pass `stays` are as before."""

    stays: Test
    moves: Test
    option: str
    code: str


def written_at(optimizer: Optimizer) -> Moment:
    """The statement that lists the optimizer's parameters. Refuses if they cannot be split."""
    given = optimizer.parameters
    place = optimizer.root.place
    if not (given and given.moment and optimizer.modules) or optimizer.added_groups:
        why = "groups are added to it later" if optimizer.added_groups else "they cannot be traced"
    elif optimizer.kind and optimizer.kind.family == "lbfgs":
        why = "this optimizer takes only one group"
    elif optimizer.groups == [None] and _is_flat(given) and isinstance(given.node, ast.expr):
        return given.moment
    elif (listed := given.root).moment and _is_written_out(listed, optimizer):
        return listed.moment
    else:
        why = "they are not written out as a list of dicts"
    raise Refusal(
        "cannot regroup the optimizer's parameters", place, why, "Split the groups by hand."
    )


def _is_flat(given: Value) -> bool:
    parts = sources(given, lambda root: getattr(root, "short_name", "") in PARAMETER_METHODS)
    plain = ("filter", "itertools.chain", "")
    return getattr(given.root, "short_name", "") != "named_parameters" and not any(
        (isinstance(part, Table) and part.kind == "dict")
        or (isinstance(part, Call) and part.name not in plain and "parameters" not in part.name)
        for part in parts
    )


def _is_written_out(listed: Value, optimizer: Optimizer) -> bool:
    node = listed.node
    if not (isinstance(node, ast.List) and listed.moment):
        return False
    has_comment = "#" in (ast.get_source_segment(listed.moment.unit.source, node) or "")
    tables = [group.node for group in optimizer.groups if group and group.store.get("params")]
    are_dicts = all(isinstance(each, ast.Dict) and all(each.keys) for each in node.elts)
    return are_dicts and tables == node.elts and not has_comment


def check_schedule(schedule: Schedule, keeps_ratios: bool) -> None:
    """Refuse where the schedule counts on the groups as they are, or would level their rates."""
    for part in schedule.parts:
        members = [part.scheduler, *part.scheduler.children] if part.scheduler else []
        rates = [each.argument(name) for each in members for name in ("max_lr", "lr_lambda")]
        rates += [each.argument(name) for each in members for name in ("base_lr", "min_lr")]
        is_outright = part.writes and (part.starts != [] or part.writes[1:])
        if any(rate and isinstance(rate.root, Table) for rate in rates):
            why = "the scheduler has one entry for each group"
        elif any(as_op(write.owner, "item") for write in part.writes):
            why = "the rate is assigned to one group, by its index"
        elif keeps_ratios and (is_outright or any(each.argument("max_lr") for each in members)):
            why = "the schedule gives every group the same rate"
        else:
            continue
        raise Refusal(
            "cannot regroup the optimizer's parameters",
            part.place,
            why,
            "Apply cosine-decay or linear-decay first, or split the groups by hand.",
        )


def split_groups(optimizer: Optimizer, split: Split, editor: Editor) -> None:
    given, at = optimizer.parameters, written_at(optimizer)
    assert given
    rows = []
    for group in optimizer.groups:
        members = group.store.get("params") if group else given
        assert members
        options = {
            str(key): _source(value)
            for key, value in (group.store.items() if group else ())
            if key != "params"
        }
        if options.get(split.option) in (split.code, split.code.removesuffix(".0")):
            rows.append({"params": _source(members), **options})
            continue
        select = _selector(members, at, editor)
        rows.append({"params": select(split.stays), **options})
        rows.append({"params": select(split.moves), **options, split.option: split.code})
    entries = (", ".join(f'"{key}": {code}' for key, code in row.items()) for row in rows)
    code = "[\n" + "".join(f"    {{{each}}},\n" for each in entries) + "]"
    if optimizer.groups == [None]:
        name = editor.fresh_name("parameter_groups")
        editor.before(at, f"{name} = {code}")
        editor.replace(given, name)
    else:
        editor.replace(given.root, code)


def _source(value: Value) -> str:
    assert isinstance(value.node, ast.expr)
    return value.text if value.node.lineno == value.node.end_lineno else ast.unparse(value.node)


def _selector(members: Value, at: Moment, editor: Editor) -> Callable[[Test], str]:
    """How to write those of these parameters that pass a test."""
    node, text = members.node, _source(members)
    if isinstance(node, ast.ListComp) and isinstance(node.elt, ast.Name):
        *_, last = node.generators
        joins = len(last.ifs) == 1 and not _binds_loosely(last.ifs[0])
        variable = node.elt.id
        return lambda test: f"{text[:-1]} {'and' if joins else 'if'} {test(variable)}]"
    is_fresh = isinstance(members.root, Call) and members.root.node is node
    is_list = as_op(members, "list") or isinstance(members.root.node, ast.List | ast.ListComp)
    if not (is_list or (is_fresh and getattr(members.root, "short_name", "") == "parameters")):
        name = editor.fresh_name("parameters")  # an iterator could be read only once
        editor.before(at, f"{name} = list({text})")
        text = name
    return lambda test: f"[p for p in {text} if {test('p')}]"


def _binds_loosely(test: ast.expr) -> bool:
    return isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or)
