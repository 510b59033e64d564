"""Stores a file as its differences from another, so that outputs cost the journal nothing."""

from __future__ import annotations

import struct
import zlib

_ANCHOR = 64
_REACH = 1 << 16
_PIECE = struct.Struct("<QQQ")  # the length of new bytes, then the start and length of a copy


def encode(target: bytes, base: bytes) -> bytes:
    """Linear in the size of the files. Small where they differ by a few edits, on any lines."""
    pieces = []
    position = 0
    while position < len(target):
        resume, start = _next_anchor(target, position, base)
        length = _common_length(target, resume, base, start)
        pieces += [_PIECE.pack(resume - position, start, length), target[position:resume]]
        position = resume + length
    return zlib.compress(b"".join(pieces), 1)


def decode(delta: bytes, base: bytes) -> bytes:
    """Raises ValueError for a damaged delta."""
    try:
        data = zlib.decompress(delta)
        pieces = []
        position = 0
        while position < len(data):
            new, start, length = _PIECE.unpack_from(data, position)
            position += _PIECE.size + new
            pieces += [data[position - new : position], base[start : start + length]]
    except (zlib.error, struct.error) as error:
        raise ValueError(error) from error
    return b"".join(pieces)


def _next_anchor(target: bytes, position: int, base: bytes) -> tuple[int, int]:
    """Where the two agree again. Strides grow, so that unrelated files are given up quickly."""
    reach = _REACH + min(abs(len(target) - len(base)), 16 * _REACH)
    at = position
    while at + _ANCHOR <= len(target):
        start = base.find(target[at : at + _ANCHOR], max(at - reach, 0), at + reach)
        if start >= 0:
            return at, start
        at += max(_ANCHOR, (at - position) // 4)
    return len(target), 0


def _common_length(a: bytes, a_start: int, b: bytes, b_start: int) -> int:
    length, stride = 0, _ANCHOR
    most = min(len(a) - a_start, len(b) - b_start)
    while stride := min(stride, most - length, _REACH):
        if b.startswith(a[a_start + length : a_start + length + stride], b_start + length):
            length += stride
            stride *= 2
        else:
            stride //= 2
    return length
