"""Answer a notebook's downloads of text data with the stand-in text."""

from __future__ import annotations

import functools
import inspect
import io
import json
import os
import re
import shlex
import sys
import zlib
from collections.abc import Callable, Mapping
from email.message import Message
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit
from urllib.response import addinfourl

from .hooks import wrap, wrap_on_import
from .log import Log
from .source import UserCode, stack

# These name a file format, so the files say whether there is a download.
_FORMATS = {"text", "json", "csv", "parquet", "arrow", "pandas", "xml", "webdataset"}
_MEDIA_FORMATS = {"imagefolder", "audiofolder", "videofolder", "pdffolder"}
_SPLITS = ("train", "validation", "test")
_HELD_OUT_SHARE = 20  # one row in this many, for each of validation and test
# A training stream repeats the text, since notebooks skip far into one and expect no end.
_STREAM_ROWS = 200_000
_STREAM_SHARDS = 16
_NOT_DATA = re.compile(r"vocab|merges|requirements|class|label|synset|licen[sc]e", re.IGNORECASE)
_HTTP_LIBRARIES = ("urllib", "requests", "torch.hub")


def install(file: str, code: UserCode, log: Log) -> None:
    """Call this after shell lines are set to be skipped, so that it sees them first."""
    stand_in = StandIn(Path(file), code, log)
    for module in ("datasets.load", "datasets"):
        wrap_on_import(f"{module}:load_dataset", stand_in.load_dataset)
    for module in ("huggingface_hub.file_download", "huggingface_hub"):
        wrap_on_import(f"{module}:hf_hub_download", stand_in.hub_download)
    wrap_on_import("datasets.arrow_dataset:Dataset.select", stand_in.select)
    wrap_on_import("urllib.request:OpenerDirector.open", stand_in.open_url)
    wrap_on_import("requests.sessions:Session.send", stand_in.send_request)
    if shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
        wrap(shell, "system", functools.partial(stand_in.run_shell, shell))


class StandIn:
    def __init__(self, file: Path, code: UserCode, log: Log) -> None:
        content = json.loads(file.read_text(encoding="utf-8"))
        self._rows: list[str] = content["rows"]
        self._columns: list[str] = content["columns"]
        self._text_file = file.with_suffix(".txt")
        self._code, self._log = code, log
        self._has_replaced = False

    def load_dataset(self, load: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(load).bind(*args, **kwargs).arguments
        path, files = os.fspath(given["path"]), given.get("data_files")
        is_local = path in _FORMATS and "://" not in str(files)
        if is_local or path in _MEDIA_FORMATS or Path(path).expanduser().exists():
            return load(*args, **kwargs)
        import datasets  # type: ignore[import-untyped,import-not-found,unused-ignore]

        self._announce(f"the {path} files" if path in _FORMATS else path)
        split, streaming = given.get("split"), bool(given.get("streaming"))
        if isinstance(split, list | tuple):
            return [self._split(datasets, str(each), streaming) for each in split]
        if split is not None:
            return self._split(datasets, str(split), streaming)
        names = list(files) if isinstance(files, Mapping) else ["train"] if files else _SPLITS
        collection = datasets.IterableDatasetDict if streaming else datasets.DatasetDict
        return collection({name: self._split(datasets, name, streaming) for name in names})

    def _split(self, datasets: Any, split: str, streaming: bool) -> Any:
        rows = _rows_of(split, self._rows)
        table = datasets.Dataset.from_dict(dict.fromkeys(self._columns, rows))
        if not streaming:
            return table
        if split.startswith("train"):
            table = datasets.concatenate_datasets([table] * -(-_STREAM_ROWS // len(rows)))
        return table.to_iterable_dataset(num_shards=min(_STREAM_SHARDS, len(table)))

    def select(self, select: Any, table: Any, indices: Any, *args: Any, **kwargs: Any) -> Any:
        """`select(range(100_000))` asks for more rows than the stand-in has."""
        size = len(table)
        if self._has_replaced and isinstance(indices, range) and indices.stop > size > 0:
            indices = [index % size for index in indices[:size]]
        return select(table, indices, *args, **kwargs)

    def hub_download(self, download: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(("repo_id", "filename"), args, strict=False)) | kwargs
        if given.get("repo_type") != "dataset" or not _is_text(given.get("filename", "")):
            return download(*args, **kwargs)
        self._announce(f"{given['filename']} of {given['repo_id']}")
        folder = given.get("local_dir")
        return self._write(Path(folder, given["filename"]) if folder else self._text_file)

    def open_url(self, open_url: Any, opener: Any, fullurl: Any, *args: Any, **kwargs: Any) -> Any:
        url = getattr(fullurl, "full_url", fullurl)
        if not self._is_wanted(url):
            return open_url(opener, fullurl, *args, **kwargs)
        return addinfourl(io.BytesIO(self._text()), Message(), url, 200)

    def send_request(self, send: Any, session: Any, request: Any, **kwargs: Any) -> Any:
        if not self._is_wanted(request.url):
            return send(session, request, **kwargs)
        response = sys.modules["requests"].Response()
        response.status_code, response.url, response.request = 200, request.url, request
        response.raw, response.encoding = io.BytesIO(self._text()), "utf-8"
        return response

    def run_shell(self, shell: Any, system: Callable[[str], Any], command: str) -> Any:
        """A plain `!wget` or `!curl` of a text file."""
        user_frames = self._code.frames()
        depth = list(stack()).index(user_frames[-1]) if user_frames else 0
        url, target = _shell_download(shell.var_expand(command, depth=depth))
        if not url:
            return system(command)
        if not target.exists():  # else an earlier run fetched the real text
            self._announce(_file_name(url))
            self._write(target)
        return None

    def _is_wanted(self, url: str) -> bool:
        """A library's own download is left alone: it would keep the stand-in in its cache."""
        inner = (*_HTTP_LIBRARIES, f"{__package__}.")
        caller = next(f for f in stack() if not f.f_globals.get("__name__", "").startswith(inner))
        wanted = _is_text_url(url) and self._code.owns(caller.f_code.co_filename)
        if wanted:
            self._announce(_file_name(url))
        return wanted

    def _text(self) -> bytes:
        return "".join(f"{row}\n" for row in self._rows).encode()

    def _write(self, path: Path) -> str:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self._text())
        return str(path)

    def _announce(self, name: str) -> None:
        self._has_replaced = True
        self._log.write_once("stand-in", name=name, place=self._code.here())


def _rows_of(split: str, rows: list[str]) -> list[str]:
    """Splits share no rows. A slice is of the real data's size, so it is followed only roughly."""
    name, _, bounds = split.partition("[")
    held = max(1, len(rows) // _HELD_OUT_SHARE)
    if not name.startswith("train"):
        return rows[-held:] if name.startswith("test") else rows[-2 * held : -held]
    first, _, last = bounds.partition("]")[0].partition(":")
    if first.strip("0% "):
        # A slice from further on is what the notebook holds out of `train[:N]`.
        start = len(rows) - (3 + zlib.crc32(first.encode()) % 2) * held
        return rows[max(0, start) :][:held]
    training = rows[: max(1, len(rows) - 4 * held)]
    return training[: int(last)] if last.strip().isdecimal() and int(last) else training


def _shell_download(command: str) -> tuple[str, Path]:
    """The address and the file to write. The address is empty for any other command."""
    try:
        program, *words = shlex.split(command, comments=True)
    except ValueError:
        return "", Path()
    urls = [word for word in words if "://" in word]
    is_plain = program in ("wget", "curl") and not {"&&", "|", ";", "||"} & set(words)
    if not is_plain or len(urls) != 1 or not _is_text_url(urls[0]):
        return "", Path()
    letter = "O" if program == "wget" else "o"
    target = Path(_file_name(urls[0]))
    for flag, value in pairwise(words):
        if re.fullmatch(rf"-[a-zA-Z]*{letter}|--output(-document)?|>", flag):
            return urls[0], Path(value).expanduser()
        if flag in ("-P", "--directory-prefix", "--output-dir"):
            target = Path(value).expanduser() / target
    return urls[0], target


def _file_name(url: str) -> str:
    return PurePosixPath(urlsplit(url).path).name


def _is_text_url(url: str) -> bool:
    return urlsplit(url).scheme in ("http", "https") and _is_text(_file_name(url))


def _is_text(name: str) -> bool:
    return name.endswith(".txt") and not _NOT_DATA.search(name)
