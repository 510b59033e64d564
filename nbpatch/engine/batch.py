"""Patch or inspect files on disk. One file's trouble becomes its result, and stops no other."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from nbpatch.engine.cache import Answers, Cache, Fingerprinter
from nbpatch.engine.job import Draft, Job, draft_patch, write_draft
from nbpatch.model.errors import NbpatchError
from nbpatch.model.outcomes import FileResult, Inspection
from nbpatch.notebook.disk import Disk, Layout
from nbpatch.notebook.other_files import changed_files, open_document
from nbpatch.notebook.read_ahead import reading_ahead
from nbpatch.project import journal
from nbpatch.project.failures import explain, failure
from nbpatch.project.processes import (
    ITEMS_PER_PROCESS,
    Result,
    deferred_interrupt,
    map_in_order,
)

Item = TypeVar("Item", Job, Path)
Drafter = Callable[..., Draft]

_MANY = 100  # files, for which it pays to import everything and read ahead before the workers start
_CRASHED = NbpatchError(
    "the process that read it died, perhaps for lack of memory", advice="Try this file alone."
)


def patch_files(
    jobs: Sequence[Job],
    *,
    write: bool,
    keep_contents: bool = False,
    locate: bool = False,
    processes: int | None = None,
    use_cache: bool = False,
) -> Iterator[FileResult]:
    draft = partial(draft_patch, keep_contents=keep_contents, locate=locate)
    follows = any(job.follow for job in jobs)
    writes_at_once = write and not follows
    use_cache = use_cache and not (writes_at_once or keep_contents)

    def key(job: Job) -> str | None:
        return None if job.patcher or job.skip else repr((job, locate))

    fingerprint = Fingerprinter() if use_cache or follows else None
    try:
        results = _map(
            partial(_patch_file, draft, writes_at_once, fingerprint, {}),
            jobs,
            lambda job: failure(job.path, _CRASHED),
            processes,
            key if use_cache else None,
            _import_for_editing,
            in_chunks=not (writes_at_once or keep_contents),  # contents would pile up
        )
        if follows:
            yield from _in_turn(draft, write, zip(jobs, results, strict=True))
        else:
            yield from (result for result, _ in results)
    finally:
        if write:
            journal.prune()


def inspect_files(
    paths: Sequence[Path], processes: int | None = None, use_cache: bool = False
) -> Iterator[Inspection]:
    def crashed(path: Path) -> Inspection:
        return Inspection(path, error=str(_CRASHED))

    work = partial(_inspect_file, Fingerprinter() if use_cache else None, {})
    key = repr if use_cache else None
    results = _map(work, paths, crashed, processes, key, _import_for_inspecting)
    return (inspection for inspection, _ in results)


def _map(
    work: Callable[[Item], tuple[Result, Answers]],
    items: Sequence[Item],
    crashed: Callable[[Item], Result],
    processes: int | None,
    key: Callable[[Item], str | None] | None,
    import_rest: Callable[[], None],
    in_chunks: bool = True,
) -> Iterator[tuple[Result, Answers]]:
    """The work's results in order. Those of items with a `key` may come from the cache."""
    cache = Cache()
    keys = [key and key(item) for item in items]
    known = [cache.get(each) if each else None for each in keys]
    missing = [item for item, found in zip(items, known, strict=True) if not found]
    if len(missing) >= _MANY:
        files = [file for file in map(_file_of, missing) if file]
        with reading_ahead([] if processes == 1 else files):
            _import_frameworks()
            import_rest()
    elif len(missing) >= 2 * ITEMS_PER_PROCESS:
        _import_frameworks()
    fresh = map_in_order(work, missing, lambda item: (crashed(item), {}), processes, in_chunks)
    for each, found in zip(keys, known, strict=True):
        result, answers = found or next(fresh)
        if each and answers and not found:
            cache.put(each, result, answers)
        yield result, answers
    next(fresh, None)  # lets it end, and raise for a late Ctrl-C
    cache.prune()


def _file_of(item: Job | Path) -> Path | None:
    """The file that will be read for it."""
    return item if isinstance(item, Path) else None if item.skip else item.path


def _import_frameworks() -> None:
    """Before the workers are forked, so that each need not do it again."""
    from nbpatch.frameworks.registry import frameworks

    frameworks()


def _import_for_editing() -> None:
    import pyflakes.checker  # type: ignore[import-untyped]  # noqa: F401

    import nbpatch.edit.cell
    import nbpatch.engine.patch  # noqa: F401


def _import_for_inspecting() -> None:
    import nbpatch.engine.inspect  # noqa: F401


def _in_turn(
    drafter: Drafter, write: bool, tried: Iterable[tuple[Job, tuple[FileResult, Answers]]]
) -> Iterator[FileResult]:
    """Jobs that follow may share files, so each patch is made on top of those before it."""
    changed: dict[Path, bytes] = {}
    for job, (result, answers) in tried:
        read = (Path(os.path.realpath(path)) for lookup, path in answers if lookup == "content")
        is_copy = job.output is not None
        if is_copy or result.outcome.status == "changed" or not changed.keys().isdisjoint(read):
            with deferred_interrupt(), closing(Disk({} if write else changed)) as disk:
                draft = drafter(job, disk=disk)
                result = write_draft(draft) if write else draft.result
                if draft.document:
                    changed |= changed_files(draft.document)
                    changed[Path(os.path.realpath(job.path))] = draft.document.to_bytes()
                yield result
        else:
            yield result


def _patch_file(
    drafter: Drafter, write: bool, fingerprint: Fingerprinter | None, layout: Layout, job: Job
) -> tuple[FileResult, Answers]:
    with closing(Disk(layout=layout)) as disk:
        draft = drafter(job, disk=disk, name_readers=False)
        if write:
            return write_draft(draft), {}
        # An error may not come again, and with no answers it is not cached.
        is_error = draft.result.outcome.status == "error"
        return draft.result, fingerprint(disk) if fingerprint and not is_error else {}


def _inspect_file(
    fingerprint: Fingerprinter | None, layout: Layout, path: Path
) -> tuple[Inspection, Answers]:
    from nbpatch.engine.inspect import inspect_document

    try:
        with closing(Disk(layout=layout)) as disk:
            inspection = inspect_document(open_document(path, disk))
            return inspection, fingerprint(disk) if fingerprint else {}
    except Exception as error:
        return Inspection(path, error=str(explain(path, error))), {}
