"""Call Python's parser without its warnings, its crashes or trees too deep to walk."""

from __future__ import annotations

import ast
import re
import string
import warnings
from itertools import accumulate

from nbpatch.notebook.limits import MAX_CODE_DEPTH

TOO_DEEP = f"the code is nested more than {MAX_CODE_DEPTH} levels deep"

# JSON can hold half of a surrogate pair, which the parser cannot take. U+FFFD is as wide.
_SURROGATE = re.compile("[\ud800-\udfff]")
_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode()
_FREE_LEVELS = 3  # such as the module, the statement and a name's context


def try_parse(code: str, mode: str = "exec") -> ast.AST | SyntaxError:
    if not code.isascii():
        code = _SURROGATE.sub("\ufffd", code)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code, mode=mode)
    except SyntaxError as error:
        return error
    except ValueError as error:
        return SyntaxError(str(error))
    except (RecursionError, MemoryError):
        return SyntaxError(TOO_DEEP)
    return SyntaxError(TOO_DEEP) if _is_too_deep(tree, code) else tree


def _is_too_deep(tree: ast.AST, code: str) -> bool:
    # Each level takes a space or a sign at least, so code with few of them needs no visit.
    signs = code.encode().replace(b"    ", b" ").translate(None, _WORD_BYTES)
    if len(signs) < MAX_CODE_DEPTH - _FREE_LEVELS:
        return False
    starts = [0, *accumulate(map(len, (signs + b"\n").splitlines(keepends=True)))]
    pending = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_CODE_DEPTH:
            return True
        if isinstance(node, (ast.stmt, ast.expr)) and not getattr(node, "decorator_list", None):
            last = min(node.end_lineno or node.lineno, len(starts) - 1)
            if (
                depth + starts[last] - starts[min(node.lineno, last) - 1]
                < MAX_CODE_DEPTH - _FREE_LEVELS
            ):
                continue
        pending += [(child, depth + 1) for child in ast.iter_child_nodes(node)]
    return False
