from pathlib import Path

import pytest

from nbpatch.magics.command_line import read_line


@pytest.mark.parametrize(
    ("line", "lacks_path", "writes", "runs"),
    [
        ("apply set-lr --set lr=1", True, True, False),
        ("apply --run 2 set-lr a.ipynb --validate", False, True, True),
        ("apply set-lr --diff", True, False, False),
        ("apply set-lr -o b.ipynb", True, False, False),
        ("apply set-lr --format patch", True, False, False),
        ("apply", False, True, False),
        ("apply --help", False, False, False),
        ("check", True, False, False),
        ("check --fix", True, True, False),
        ("validate --recipe set-lr", True, False, True),
        ("validate --reference", True, False, False),
        ("compare a.ipynb", True, False, False),
        ("migrate a.ipynb", True, True, False),
        ("migrate --save a.yaml", True, False, False),
        ("migrate a.ipynb --save a.yaml", False, False, False),
        ("learn --since HEAD", True, False, False),
        ("learn a.ipynb --since HEAD", False, False, False),
        ("recipes list", False, False, False),
        ("nonsense", False, False, False),
    ],
)
def test_what_a_line_asks_for(line, lacks_path, writes, runs):
    read = read_line(line)
    assert (read.lacks_path, read.writes, read.runs_here) == (lacks_path, writes, runs)


def test_a_folder_reaches_the_notebook_in_it_and_a_source_does_not():
    assert read_line("apply set-lr .").reaches(Path("a.ipynb"))
    assert not read_line("migrate a.ipynb b.ipynb").reaches(Path("a.ipynb"))
