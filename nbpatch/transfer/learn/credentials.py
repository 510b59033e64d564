"""Keeps credentials out of a recipe. In doubt, a string counts as one."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from nbpatch.notebook.secrets import MASK, SECRET_NAME, mask_secrets
from nbpatch.transfer.learn.version import Version

_LOOKUPS = ("getenv", "get", "getpass", "get_secret", "input")
_SHORTEST = 3


class Credentials:
    def __init__(self, versions: Iterable[Version]) -> None:
        self._secrets = {text for version in versions for text in _secrets(version)}

    def appear_in(self, texts: Iterable[str]) -> bool:
        return any(self.masked(text) != text for text in texts)

    def masked(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            if secret in text:
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
        return mask_secrets(text)


def _secrets(version: Version) -> Iterator[str]:
    masked = {cell.number: mask_secrets(cell.source) for cell in version.document.cells}
    for node, cell in version.cell_of.items():
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            spelled = version.text(node)
            is_masked = MASK in masked[cell] and "\n" not in spelled and spelled not in masked[cell]
            is_part = isinstance(version.parents[node], ast.JoinedStr)
            is_secret = (is_masked and not is_part) or _is_named_secret(version, node)
            if is_secret and len(node.value.strip()) >= _SHORTEST:
                yield node.value
                yield from [] if is_part else [spelled]


def _is_named_secret(version: Version, node: ast.AST) -> bool:
    """Whether the string is given to a name that says so. The name of one is no credential."""
    parent, names = version.parents[node], []
    match parent:
        case ast.Assign(targets):
            names = [_last_word(target) for target in targets]
        case ast.AnnAssign(target):
            names = [_last_word(target)]
        case ast.keyword(name):
            names = [name or ""]
            names += [_last_word(getattr(version.parents[parent], "func", node))] * (name == "key")
        case ast.Dict(keys, values) if node in values:
            names = [_last_word(keys[values.index(node)] or node)]
        case ast.Call(callee, [first, *_]) if node is not callee:
            is_lookup = _last_word(callee) in _LOOKUPS
            names = [_last_word(first)] * (node is not first) + [_last_word(callee)] * (
                not is_lookup
            )
        case ast.BinOp() | ast.Tuple() | ast.BoolOp() | ast.IfExp() | ast.JoinedStr():
            return _is_named_secret(version, parent)
    return any(map(SECRET_NAME.search, names))


def _last_word(node: ast.AST) -> str:
    match node:
        case ast.Name(word) | ast.Attribute(attr=word) | ast.Constant(str() as word):
            return word
        case ast.Subscript(slice=key):
            return _last_word(key)
    return ""
