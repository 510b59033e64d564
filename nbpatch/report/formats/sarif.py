"""SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from urllib.parse import quote

from nbpatch.model.outcomes import FileResult
from nbpatch.report.envelope import dump
from nbpatch.report.findings import RULES, Annotation, findings
from nbpatch.report.view import View

SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def render(results: Iterable[FileResult], view: View) -> str:
    return document([each for result in results for each in findings(result, view)], _describe)


def document(found: Sequence[Annotation], describe: Callable[[str], tuple[str, str]]) -> str:
    """`describe` gives a rule's description and its remedy."""
    from importlib.metadata import version  # slow to import

    rules = sorted({finding.rule for finding in found})
    run = {
        "tool": {
            "driver": {
                "name": "nbpatch",
                "version": version("nbpatch"),
                "rules": [_rule(rule, *describe(rule)) for rule in rules],
            }
        },
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, rules.index(finding.rule)) for finding in found],
    }
    return dump({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})


def _describe(rule: str) -> tuple[str, str]:
    remedy = "See the message." if rule in RULES else "Run `nbpatch check --fix` to apply it."
    return RULES.get(rule, f"The recipe {rule} changes this notebook."), remedy


def _rule(name: str, meaning: str, remedy: str) -> dict[str, object]:
    description = _message(meaning)
    return {
        "id": name,
        "shortDescription": description,
        "fullDescription": description,
        "help": _message(remedy),
    }


def _result(finding: Annotation, rule_index: int) -> dict[str, object]:
    location = {
        "artifactLocation": {"uri": quote(os.fsencode(finding.path)), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": finding.line},
    }
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.level,
        "message": _message(finding.message),
        "locations": [{"physicalLocation": location}],
    }


def _message(text: str) -> dict[str, str]:
    """In SARIF's text, `{0}` is a placeholder and `[a](b)` a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}
