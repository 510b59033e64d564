"""The library versions and the GPU that a notebook is written for.

Versions come from its install lines, or else from the project's requirement files. What is
installed beside nbpatch says nothing of where the notebook runs, and is not looked at.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property
from os.path import relpath

from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.frozen import frozen
from nbpatch.model.place import SCRIPT_CELL, Place
from nbpatch.notebook.document import Document
from nbpatch.notebook.other_files import other_document, project_root
from nbpatch.training.known.versions import GPUS_WITHOUT_BF16, SAME_VERSIONS, Feature

LARGEST_FILE = 1_000_000  # bytes
PROJECT_FILES = ("pyproject.toml", "environment.yml", "environment.yaml", "requirements.txt")
INSTALL = re.compile(
    r"(?m)^[^#\n]*?\b(?:pip3?|conda|mamba|uv) +(?:-\S+ +)*(?:install|add)\b((?:.*\\\n)*.*)"
)
FROM_FILE = re.compile(r"(?:-r|--requirement)[ =]*([\w./-]+)")
_CLAUSE = r"(?:===?|~=|!=|[<>]=?|=) *\d[\w.*+]*"
REQUIREMENT = re.compile(
    rf"(?<![\w./-])([A-Za-z][\w-]*)(?:\[[^\]]*\])? *((?:{_CLAUSE}(?: *, *(?=[=~!<>]))?)*)"
)
GIT_TAG = re.compile(r"/([\w-]+?)(?:\.git)?@v?(\d+(?:\.\d+)+)")


@frozen
class Pin:
    package: str
    specifier: str
    place: Place

    def __str__(self) -> str:
        return f"{self.package}{self.specifier}"

    def admits(self, version: str, newer: bool) -> bool:
        """Whether it admits a release from `version` on or, if not `newer`, one before it."""
        from packaging.specifiers import InvalidSpecifier, SpecifierSet
        from packaging.version import InvalidVersion, Version

        try:
            allowed = SpecifierSet(re.sub(r"^=([\d.]*\d).*", r"==\1.*", self.specifier))
            named = [Version(each.version.removesuffix(".*")) for each in allowed]
        except (InvalidSpecifier, InvalidVersion):
            return True
        just_after = [Version(f"{each.base_version}.0.0.1") for each in named]
        candidates = [Version("0"), Version(version), *named, *just_after, Version("9999")]
        return any(each in allowed for each in candidates if (each >= Version(version)) == newer)


class Environment:
    def __init__(self, document: Document) -> None:
        self.document = document

    def pin(self, package: str) -> Pin | None:
        found = self._pins.get(SAME_VERSIONS.get(package, package))
        return found if found and found.specifier else None

    def allows(self, package: str, version: str) -> bool:
        """False only if the notebook is held to a release older than this one."""
        return not (pin := self.pin(package)) or pin.admits(version, newer=True)

    def ensures(self, package: str, version: str) -> bool:
        """True only if the notebook is held to this release or a newer one."""
        return bool((pin := self.pin(package)) and not pin.admits(version, newer=False))

    def has(self, feature: Feature) -> bool:
        return self.allows(feature.package, feature.since)

    def need(self, feature: Feature, otherwise: str = "") -> None:
        """Refuse if the notebook is held to a release without the feature."""
        if not self.has(feature) and (pin := self.pin(feature.package)):
            raise Refusal(
                f"{feature.name} needs {pin.package} {feature.since} or later",
                pin.place,
                f"the notebook runs on {pin}",
                f"Raise that version{f', or {otherwise}' if otherwise else ''}.",
            )

    @cached_property
    def gpu(self) -> str:
        """The GPU that Colab or Kaggle last ran the notebook on, or nothing."""
        is_notebook = all(cell.number != SCRIPT_CELL for cell in self.document.cells)
        content = json.loads(self.document.data) if is_notebook and self.document.data else {}
        metadata = _entry(content, "metadata")
        colab = _entry(_entry(metadata, "colab"), "gpuType")
        kaggle = _entry(_entry(metadata, "kaggle"), "accelerator")
        on_colab = colab if _entry(metadata, "accelerator") == "GPU" else None
        name = str(on_colab or kaggle or "").removeprefix("nvidia").removeprefix("Tesla")
        return "" if name == "none" else GPUS_WITHOUT_BF16.get(name.lower(), name)

    @property
    def has_bf16(self) -> bool:
        """False only on a GPU that is known to lack it."""
        return self.gpu not in GPUS_WITHOUT_BF16.values()

    @cached_property
    def _pins(self) -> dict[str, Pin]:
        """A later mention wins, but one with no version only if it upgrades."""
        document, pins = self.document, dict[str, Pin]()
        root = relpath(project_root(document), document.disk.real(document.path.parent))
        for folder in dict.fromkeys((root, ".")):
            for name in PROJECT_FILES:
                pins |= dict(self._in_file(name if folder == "." else f"{folder}/{name}"))
        for cell in document.cells:
            for line in INSTALL.finditer(cell.source) if "install" in cell.source else ():
                place = Place(cell.number, cell.source.count("\n", 0, line.start()) + 1)
                words = line[1].partition(" #")[0]
                for name in FROM_FILE.findall(words):
                    pins |= dict(self._in_file(name))
                upgrades = re.search(r" (-\w*U\w*|--upgrade)\b", words)
                pins |= {
                    key: pin for key, pin in _listed(words, place) if pin.specifier or upgrades
                }
        return pins

    def _in_file(self, name: str) -> Iterator[tuple[str, Pin]]:
        try:
            file = other_document(self.document, name, LARGEST_FILE)
        except NbpatchError:
            return  # an installer could not read it either
        for number, line in enumerate(file.cells[0].source.split("\n") if file else (), 1):
            listed = _listed(line.partition("#")[0], Place(SCRIPT_CELL, number, name))
            yield from ((key, pin) for key, pin in listed if pin.specifier)


def _listed(text: str, place: Place) -> Iterator[tuple[str, Pin]]:
    tagged = [(name, f"=={version}") for name, version in GIT_TAG.findall(text)]
    for name, specifier in (*REQUIREMENT.findall(text), *tagged):
        package = name.lower().replace("_", "-")
        yield SAME_VERSIONS.get(package, package), Pin(package, specifier.replace(" ", ""), place)


def _entry(mapping: object, key: str) -> object:
    return mapping.get(key) if isinstance(mapping, dict) else None
