"""The library versions and the GPU that a notebook is written for.

Versions come from its install lines, or else from the project's requirement files. One that its
saved output shows may be out of date, so that only keeps newer code from being written. What is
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
from nbpatch.notebook.outputs import saved_outputs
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
GIT_COMMIT = re.compile(r"/([\w-]+?)(?:\.git)?@[0-9a-f]{7,40}\b")
# A line of its own, as a check of versions prints it. A warning may name any version.
PRINTED_VERSION = re.compile(
    r"(?im)^(?:\[\w+\] )?(transformers|(?:pytorch[_ -])?lightning)(?: version)?"
    r"[ :=]+(\d+\.[\d.]*\d) *$"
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
        alternative = f", or {otherwise}" if otherwise else ""
        if not self.has(feature) and (pin := self.pin(feature.package)):
            raise Refusal(
                f"{feature.name} needs {pin.package} {feature.since} or later",
                pin.place,
                f"the notebook runs on {pin}",
                f"Raise that version{alternative}.",
            )
        if (seen := self.last_seen(feature.package)) and not seen.admits(feature.since, newer=True):
            raise Refusal(
                f"{feature.name} needs {seen.package} {feature.since} or later",
                seen.place,
                f"this cell's saved output shows {seen}",
                f"Run it again on a newer version{alternative}.",
            )

    def last_seen(self, package: str) -> Pin | None:
        """What the notebook printed when it last ran, if nothing says what to install."""
        package = SAME_VERSIONS.get(package, package)
        if package in self._pins or any(package in words for _, words in self._installs):
            return None
        return self._printed.get(package)

    def commit_of(self, package: str) -> Place | None:
        """Where a package is installed from a commit, whose version cannot be told."""
        installs = self._installs
        return next((at for at, words in installs if package in GIT_COMMIT.findall(words)), None)

    @cached_property
    def _printed(self) -> dict[str, Pin]:
        found = {}
        for cell, output in saved_outputs(self.document).items():
            for name, version in PRINTED_VERSION.findall(output.text):
                package = re.sub("[_ ]", "-", name.lower())
                pin = Pin(package, f"=={version}", Place(cell, 1))
                found[SAME_VERSIONS.get(package, package)] = pin
        return found

    @cached_property
    def _installs(self) -> list[tuple[Place, str]]:
        return [
            (
                Place(cell.number, cell.source.count("\n", 0, line.start()) + 1),
                line[1].partition(" #")[0],
            )
            for cell in self.document.cells
            if "install" in cell.source
            for line in INSTALL.finditer(cell.source)
        ]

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
        for place, words in self._installs:
            for name in FROM_FILE.findall(words):
                pins |= dict(self._in_file(name))
            upgrades = re.search(r" (-\w*U\w*|--upgrade)\b", words)
            pins |= {key: pin for key, pin in _listed(words, place) if pin.specifier or upgrades}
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
