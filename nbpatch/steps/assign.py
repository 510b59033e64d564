"""The `assign` step: give a variable, found by its name, a new value."""

from __future__ import annotations

import ast
import re

from nbpatch.edit.draft import Draft
from nbpatch.edit.edits import Replace, Span
from nbpatch.model.errors import NoMatch, Refusal
from nbpatch.model.outcomes import StepOutcome
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.notebook.bindings import bound_names
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.notebook.syntax import try_parse
from nbpatch.notebook.text import Splice, splice
from nbpatch.recipe.model import AssignStep
from nbpatch.recipe.pattern import dotted, same
from nbpatch.recipe.values import parse_expression
from nbpatch.rewrite.excerpts import draft_of, shown, text_of
from nbpatch.rewrite.names import Binding, Names, names_of
from nbpatch.rewrite.spelling import Speller, free_names
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan

_COLAB_FORM = re.compile(r"\s*#\s*@param\b\s*(?P<choices>\[[^\]]*\])?(?P<options>.*)")


def plan(step: AssignStep, context: Context) -> Plan:
    document = context.document
    found = {name: _find(document, name) for name in step.values}
    if missing := [name for name, bindings in found.items() if not bindings]:
        # With only some of the variables there, passing over the file would hide a half match.
        kind = NoMatch if len(missing) == len(found) else Refusal
        raise kind(f"nothing sets {missing[0]}", advice=_near_miss(document, missing[0]))
    result, speller = Plan(), Speller(document)
    for name, bindings in found.items():
        _assign(result, speller, step, name, bindings)
    result.edits += speller.import_edits()
    return result


def _assign(
    result: Plan, speller: Speller, step: AssignStep, name: str, bindings: list[Binding]
) -> None:
    document, source = speller.document, step.values[name]
    free = [b for b in bindings if not document.is_ignored(b.site.cell, _place(b).line)] or bindings
    wanted = parse_expression(source)
    if all(same(binding.value, wanted) for binding in free):
        free = free[:1]
    if len(free) > 1:
        raise Refusal(
            f"{name} is set in {len(free)} places",
            advice="Mark those to leave alone with `# nbpatch: ignore`.",
            related=(Note("it is set here.", _place(binding)) for binding in free[:5]),
        )
    binding, place = free[0], _place(free[0])
    if binding.value is None:
        raise Refusal(
            f"{name} has no assignment of its own", place, advice=f"Give it a line `{name} = ...`."
        )
    draft, span = draft_of(document, place.cell), Span.of(place.cell, binding.value)
    old = shown(text_of(draft, binding.value))
    is_set = same(binding.value, wanted)
    code = source if is_set else _spelled(speller, source, binding, name, span)
    if is_set or same(binding.value, parse_expression(code)):
        result.outcomes.append(StepOutcome(name, "unchanged", old, old, place=place))
        return
    result.edits.append(Replace(span, code))
    result.outcomes.append(StepOutcome(name, "changed", old, shown(code), place=place))
    if trouble := _form_trouble(draft.after(draft.end(binding.value)), wanted):
        result.warnings.append(
            Note(f"the Colab form for {name} {trouble}. Edit the form too.", place)
        )


def _spelled(speller: Speller, source: str, binding: Binding, name: str, span: Span) -> str:
    wanted = parse_expression(source)
    names = names_of(speller.document)
    text = Draft(0, source + "\n", draft_of(speller.document, span.cell).style)
    splices = []
    for node, parts in free_names([wanted], bound_names([wanted])):
        seen = names.visible(parts[0], binding.site)
        if any(f"{'.'.join(parts)}.".startswith(f"{own}.") for own in (name, binding.name)):
            raise Refusal(
                f"the new value of {name} is worked out from {name} itself",
                _place(binding),
                advice="Give the value in full.",
            )
        is_late = all(b.site.order > binding.site.order and not b.imported for b in seen)
        if seen and is_late and binding.site.scope.parent is None:
            raise Refusal(
                f"the new value of {name} needs `{parts[0]}`, which is not set yet",
                _place(binding),
                advice="Move one of the two.",
                related=[Note("it is set here.", _place(seen[0]))],
            )
        if text_of(text, node) == ".".join(parts):
            spelled = speller.spell(parts, binding.site, span)
            splices.append(Splice(text.start(node), text.end(node), spelled))
    return splice(source, sorted(splices))


def _find(document: Document, name: str) -> list[Binding]:
    """The bindings of a name as the top level would write it; failing that, wherever it stands."""
    owner, _, last = name.rpartition(".")
    mentions = [cell for cell in document.cells if re.search(rf"\b{last}\b", cell.source)]
    for cell in mentions:
        code = parse_cell(cell.source)
        is_target = re.search(rf"\b{last}\b.*=", cell.source)
        if code.error and is_target and not document.is_ignored(cell.number, code.error_line):
            raise Refusal(
                f"this does not parse ({code.error}), and may set {name}",
                Place(cell.number, code.error_line),
                advice="Mend it, or tag the cell nbpatch-ignore.",
            )
    if not mentions:
        return []
    names = names_of(document)
    variables = [binding for binding in names.bindings if not _is_mere_local(binding)]
    return (
        [binding for binding in variables if name in _full_names(binding)]
        or (_of_instance(names, owner, last) if owner else [])
        or [binding for binding in variables if binding.name == name]
    )


def _is_mere_local(binding: Binding) -> bool:
    return isinstance(binding.node, ast.arg) or "<anonymous>" in binding.site.scope.path


def _full_names(binding: Binding) -> list[str]:
    """`Config.seed` for a class attribute or for `self.seed` in its `__init__`."""
    scope, root = binding.site.scope, binding.name.partition(".")[0]
    if root == "self" and scope.path[-1:] == ("__init__",):
        return [".".join(scope.path[:-1]) + binding.name.removeprefix(root)]
    is_outer = root in scope.outer_names or root not in scope.bindings
    return [binding.name if is_outer else ".".join([*scope.path, binding.name])]


def _of_instance(names: Names, owner: str, attribute: str) -> list[Binding]:
    """For `cfg.seed` where `cfg = Config(...)`: the call's keyword, or else the class's own.

    For `cfg = {...}` it is the key, unless another dict is unpacked into it.
    """
    match [binding for binding in names.bindings if owner in _full_names(binding)]:
        case [Binding(value=ast.Dict(keys, values)) as made] if all(keys):
            return [
                Binding(attribute, made.site, value, made.statement, value)
                for key, value in zip(keys, values, strict=True)
                if isinstance(key, ast.Constant) and key.value == attribute
            ]
        case [Binding(value=ast.Call() as call) as made]:
            for keyword in call.keywords:
                if keyword.arg == attribute:
                    return [Binding(attribute, made.site, keyword, made.statement, keyword.value)]
            own = ".".join([*(dotted(call.func) or ()), attribute])
            found = [binding for binding in names.bindings if own in _full_names(binding)]
            if found and (call.args or any(keyword.arg is None for keyword in call.keywords)):
                raise Refusal(
                    f"this call may give {attribute} without naming it",
                    _place(made),
                    advice="Pass its arguments by keyword.",
                )
            return found
    return []


def _near_miss(document: Document, name: str) -> str:
    from difflib import get_close_matches

    known = {full for binding in names_of(document).bindings for full in _full_names(binding)}
    by_lower_case = {full.lower(): full for full in sorted(known)}
    close = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.8)
    return f"Did you mean {by_lower_case[close[0]]}?" if close else ""


def _form_trouble(comment: str, value: ast.expr) -> str:
    form = _COLAB_FORM.match(comment)
    if form is None or re.search(r"raw|allow-input", form["options"]):
        return ""
    listed = try_parse(form["choices"] or "None", "eval")
    if isinstance(listed, ast.Expression) and isinstance(listed.body, ast.List):
        offered = any(same(choice, value) for choice in listed.body.elts)
        return "" if offered else "does not offer the new value"
    return "" if isinstance(value, ast.Constant | ast.UnaryOp) else "shows only a plain value"


def _place(binding: Binding) -> Place:
    return Place(binding.site.cell, vars(binding.node)["lineno"])
