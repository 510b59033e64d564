"""The docs' commands run, print what the docs show, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
# Every other command exits 0. Here 1 is the answer: a stuck run, or two notebooks that differ.
EXIT_1 = {
    "nbpatch validate sample_notebooks/stuck.ipynb",
    "nbpatch compare lab/fixed.ipynb lab/finetune_groups.ipynb --only lr,lr_groups,clipping",
}
# Their commands train the samples in full, and have quicker tests of their own.
SLOW_PAGES = ("diagnose.md", "reference-trainer.md", "tune.md", "validate.md")


def commands(page):
    """Each command, with the output that is shown for it if there is any."""
    for kind, block in re.findall(r"(?ms)^```(sh|console)\n(.*?)^```", page.read_text("utf-8")):
        if kind == "console":
            yield from (part.split("\n", 1) for part in re.split(r"(?m)^\$ ", block)[1:])
        else:
            own = re.findall(r"(?m)(?:^|\.venv/bin/)(nbpatch .*)", block)
            yield from ((line, None) for line in own if "--executor slurm" not in line)


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )


def lay_out(folder):
    samples = shutil.copytree(ROOT / "sample_notebooks", folder / "sample_notebooks")
    (folder / "notebooks").mkdir()
    for destination in (folder, folder / "notebooks"):
        shutil.copy(samples / "pretrain.ipynb", destination)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.matrix] * (page.name in SLOW_PAGES))
        for page in PAGES
        if any(commands(page))
    ],
)
def test_a_pages_commands_work_in_order(page, tmp_path):
    lay_out(tmp_path)
    for command, shown in commands(page):
        done = run(command, tmp_path)
        if new := re.fullmatch(r"nbpatch recipes new (\S+)", command):
            # The page goes on to say what to write in it.
            recipe = re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text("utf-8"))[0]
            (tmp_path / f"{new[1]}.yaml").write_text(recipe)
        code = 1 if command.partition("#")[0].strip() in EXIT_1 else 0
        assert done.returncode == code, f"{command}\n{done.stdout}{done.stderr}"
        assert "Traceback" not in done.stderr
        assert shown in (None, done.stdout), f"{command} prints:\n{done.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "x", page.read_text("utf-8"))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert not anchor or anchor in slugs, f"{name}#{anchor}"
