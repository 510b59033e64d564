"""What a changed schedule leaves stale: dead fallbacks, and words that name the old shape."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import compute, walk
from nbpatch.analysis.values import UNKNOWN, Choice, Instance, Value
from nbpatch.change.editor import Editor
from nbpatch.change.placement import span_of
from nbpatch.change.schedule.removal import mentions
from nbpatch.edit.comments import comments_in
from nbpatch.edit.edits import ReplaceStatements
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.training.schedule.curve import Curve, Knob
from nbpatch.training.schedule.schedule import Schedule

SHAPE_WORDS = {
    "linear": r"linear(?!\W*(?:warm|ramp))",
    "cosine": r"cosine|cos_|_cos\b",
    "step": r"step_?lr|step[ _]?decay|multi_?step",
    "plateau": r"plateau",
    "onecycle": r"one_?cycle",
    "other": r"noam|sqrt|exponential|exp_|cyclic|polynomial",
    None: r"constant",
}
NEARBY_LINES = 5  # comments this close are about one thing
WISH = re.compile(r"(?i)\s*#.*\b(add|adding|no|without)\b.*schedul")
SWITCHED_OFF = re.compile(r"\s*#.*scheduler\w*( *= |\.step\(| is not None)")
OLD_RULE = re.compile(r"(?i)#.*(reduc|halv|epoch)")


def names_other_shape(text: str, shape: str | None) -> bool:
    words = (words for other, words in SHAPE_WORDS.items() if other != shape)
    return bool(re.search("|".join(words), text, re.IGNORECASE))


def warn_of_old_words(schedule: Schedule, shape: str | None, editor: Editor) -> None:
    """Point at a name or a comment, beside the old schedule, that says another shape."""
    old = [part.scheduler.call.moment for part in schedule.parts if part.scheduler]
    old += [write.moment for part in schedule.parts for write in part.writes]
    functions = (
        hop for part in schedule.parts for write in part.writes for hop in write.value.hops()
    )
    old += [inside for hop in functions if (inside := getattr(hop, "inside", None))]
    for moment in old:
        for line, words in _words_at(moment):
            if names_other_shape(words, shape) or OLD_RULE.search(words):
                place = replace(moment.place, line=line)
                message = f"`{words}` describes the old schedule. Reword it."
                editor.warnings.append(Note(message, place, quotes_comment=True))
    for scheduler in (part.scheduler for part in schedule.parts if part.scheduler):
        # One that nothing else mentions is reported as unused.
        is_own = isinstance(scheduler.root, Instance)
        if is_own and mentions(editor.program, scheduler.name) > 2:
            message = f"the run no longer uses {scheduler.name}, which cannot give this schedule."
            editor.warn(scheduler.root.place, message)
    if not (schedule.parts or schedule.idle):
        editor.warnings += _talk_of_schedulers(schedule, editor)


def _talk_of_schedulers(schedule: Schedule, editor: Editor) -> Iterator[Note]:
    """In the cells that make or step an optimizer that had none: a wish, or code switched off."""
    made = schedule.optimizer.root.moment
    cells = {edit.span.cell for edit in editor.edits if not edit.span.module}
    for cell in sorted(cells | ({made.unit.cell} if made and not made.unit.module else set())):
        lines = editor.program.document.cell(cell).source.split("\n")
        last = -NEARBY_LINES
        for number, line in enumerate(lines, 1):
            if WISH.match(line) or SWITCHED_OFF.match(line):
                if number - last > NEARBY_LINES:
                    quoted = textwrap.shorten(line, 70, placeholder="...")
                    message = f"`{quoted}` is out of date: the run now has a scheduler."
                    yield Note(message, Place(cell, number), quotes_comment=True)
                last = number


def _words_at(moment: Moment) -> Iterator[tuple[int, str]]:
    statement, lines = moment.statement, moment.unit.lines
    if isinstance(statement, ast.FunctionDef):
        yield statement.lineno, statement.name
    elif isinstance(statement, ast.Assign):
        yield statement.lineno, moment.unit.text(statement.targets[0])
        yield from ((statement.lineno, each) for each in comments_in(lines[statement.lineno - 1]))
    number = statement.lineno - 1
    while number and (comment := lines[number - 1].strip()).startswith("#"):
        if "(" not in comment:  # code that is commented out describes nothing
            yield number, comment
        number -= 1


def clear_fallbacks(curve: Curve, changes: Sequence[tuple[Knob, Value]], editor: Editor) -> None:
    """Remove, or else point at, what is dead once a missing length or a flag has been set."""
    switches = [
        (knob, new)
        for knob, new in changes
        if knob.value.number is None and knob.value.known is not UNKNOWN
    ]
    given = {
        use: new.known if isinstance(new.known, bool) else 1
        for knob, new in switches
        for use in knob.at(0)
    }
    origins = [moment for knob, _ in switches if (moment := knob.value.root.moment)]
    # A setting at the top level can be switched back by hand, so its other arm is kept.
    is_for_good = bool(origins) and all(_is_in_handler(moment) for moment in origins)
    late = {**curve.stand_ins, curve.step: curve.ramp + 5}
    done: set[ast.AST | None] = set()
    for choice in sorted(curve.moving if given else (), key=lambda each: str(each.place)):
        if not isinstance(choice, Choice) or choice.test is choice.no:
            continue
        before, after = compute(choice.test, late), compute(choice.test, late | given)
        dead = choice.yes if before else choice.no
        if UNKNOWN in (before, after) or bool(before) == bool(after) or not dead.place:
            continue
        flips = (part for part in walk([choice.test]) if _is_test_of_an_if(part))
        test = next(
            (each for each in flips if compute(each, late) != compute(each, late | given)), None
        )
        if test and test.node in done:
            continue
        done.add(test.node if test else None)
        if not (
            is_for_good and test and _keep_one_arm(test, bool(compute(test, late | given)), editor)
        ):
            editor.warn(dead.place, "this fallback no longer runs, and can be removed.")
    for moment in origins:
        for line in moment.unit.block(moment.statement) if moment.path else ():
            if isinstance(line, ast.Expr) and moment.unit.text(line).startswith("print("):
                editor.warn(moment.unit.place(line), "this message may no longer be true.")


def _is_test_of_an_if(value: Value) -> bool:
    statement = value.moment.statement if value.moment else None
    return isinstance(statement, ast.If) and statement.test is value.node


def _is_in_handler(moment: Moment) -> bool:
    return isinstance(moment.unit.parents[moment.statement], ast.ExceptHandler)


def _keep_one_arm(test: Value, holds: bool, editor: Editor) -> bool:
    """Replace an `if` by the arm that now always runs. False if that is not plainly right."""
    moment = test.moment
    assert moment and isinstance(moment.statement, ast.If)
    choice = moment.statement
    block = moment.unit.block(choice)
    kept = choice.body if holds else choice.orelse
    ends = holds and isinstance(choice.body[-1], ast.Return)
    span = span_of(moment, [choice, block[-1] if ends else choice])
    touched = (edit.span for edit in editor.edits if edit.span.cell == span.cell)
    is_elif = moment.unit.lines[choice.lineno - 1].lstrip().startswith("elif")
    if is_elif or any(span.line <= each.line <= span.end_line for each in touched):
        return False
    lines = moment.unit.lines[kept[0].lineno - 1 : kept[-1].end_lineno] if kept else []
    if kept and not lines[0][: kept[0].col_offset].isspace():
        return False
    editor.replace_statement(moment, textwrap.dedent("\n".join(lines)))
    if unreachable := block[block.index(choice) + 1 :] if ends else []:
        editor.add(moment, ReplaceStatements(span_of(moment, unreachable)))
    return True
