"""The notebook reads the user's files and sees its own writes, and the user's files stay put."""

from itertools import product

import pytest

from nbpatch.validate.probe.protection.mirror import PREPARED_ENTRIES, SMALL_FILE_BYTES
from tests.validate.forked import record

LARGE = b"x" * (SMALL_FILE_BYTES + 1)
IMPORTS = """
    import glob, os, shutil, sqlite3, tarfile, tempfile, zipfile
    from pathlib import Path
    import numpy, torch
"""
CELLS = {
    "read and import": """
        import helper
        assert helper.ANSWER == 42 and Path("../shared/notes.txt").read_text() == "notes"
        assert Path("linked/notes.txt").read_text() == Path(HOME, "shared/notes.txt").read_text()
    """,
    "overwrite": """
        for name in ("small.txt", "large.bin", "../shared/notes.txt", "linked/large.bin"):
            Path(name).write_text("new")
            assert open(name).read() == "new"
    """,
    "append": """
        for name in ("large.bin", f"{HOME}/shared/large.bin"):
            size = os.path.getsize(name)
            with open(name, "ab") as file: file.write(b"!")
            assert os.path.getsize(name) == size + 1
        numpy.memmap("runs/old/large.bin", mode="r+")[:] = 0
    """,
    "native writers": """
        from safetensors.torch import load_file, save_file
        for folder in (".", "runs/old", ".hidden", f"{HOME}/shared", f"{HOME}/project"):
            torch.save(torch.ones(2), f"{folder}/large.bin")
            assert torch.load(f"{folder}/large.bin").sum() == 2
            save_file({"a": torch.ones(3)}, Path(folder, "large.bin"))
            assert load_file(f"{folder}/large.bin")["a"].sum() == 3
            sqlite3.connect(f"{folder}/runs.db").execute("create table if not exists t (a)")
    """,
    "TorchScript and tokenizers": """
        import tokenizers
        traced = torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1))
        traced.save("large.bin")
        torch.jit.save(traced, f"{HOME}/shared/large.bin")
        torch.jit.load(f"{HOME}/shared/large.bin")
        tokenizers.Tokenizer(tokenizers.models.BPE()).save(".hidden/large.bin")
    """,
    "absolute paths": """
        os.makedirs(f"{HOME}/new/deep")
        numpy.save(f"{HOME}/new/deep/a.npy", numpy.ones(2))
        assert glob.glob(f"{HOME}/new/*/*.npy") == [f"{HOME}/new/deep/a.npy"]
        assert "new" in os.listdir(HOME)
        Path("large.bin").resolve().write_text("new")
        assert Path(HOME, "project/large.bin").read_text() == "new"
    """,
    "delete and rename": """
        os.remove("large.bin")
        os.rename("small.txt", f"{HOME}/shared/notes.txt")
        shutil.rmtree("runs")
        shutil.rmtree(".hidden")
        shutil.move(f"{HOME}/shared", "moved")
        Path("moved/large.bin").write_text("new")
        assert not any(map(os.path.exists, ("large.bin", "runs", ".hidden", f"{HOME}/shared")))
    """,
    "delete by absolute path": """
        shutil.rmtree(f"{HOME}/shared")
        shutil.rmtree(f"{HOME}/project/runs/old")
        assert os.listdir("runs") == [] and not Path(HOME, "shared/notes.txt").exists()
    """,
    "copy and pack": """
        shutil.copytree("runs", f"{HOME}/copy")
        shutil.copy2("small.txt", "runs/old/large.bin")
        shutil.make_archive(f"{HOME}/shared/runs", "gztar", "runs")
        shutil.unpack_archive(f"{HOME}/shared/runs.tar.gz", f"{HOME}/shared")
        assert Path(HOME, "shared/old/large.bin").read_text() == "small"
        assert os.path.getsize(f"{HOME}/copy/old/large.bin") > 1000
        with tarfile.open("all.tar", "w") as archive: archive.add("large.bin")
        assert os.path.getsize("all.tar") > 2**20
        with tempfile.TemporaryDirectory(dir=".") as made: Path(made, "a").touch()
    """,
    "folders made by a shell line": """
        !mkdir -p out/a {HOME}/out
        torch.save(1, "out/a/model.pt"), torch.save(1, f"{HOME}/out/model.pt")
    """,
    "change folder": """
        for folder in (".hidden", f"{HOME}/shared"):
            os.chdir(folder)
            torch.save(1, "large.bin")
            os.chmod("large.bin", 0o400)
    """,
    "walk": """
        found = {str(path) for path in Path().rglob("*.bin")}
        assert {"large.bin", ".hidden/large.bin", "runs/old/large.bin"} <= found, found
        assert ("./.hidden", [], ["large.bin"]) in os.walk(".")
    """,
    "workers": """
        class Cached(torch.utils.data.Dataset):
            def __len__(self): return 4
            def __getitem__(self, index): return Path(HOME, f"shared/{index}").write_text("ab")
        assert sum(torch.utils.data.DataLoader(Cached(), num_workers=2)) == 8
    """,
    "NumPy's text files": """
        for name in (f"{HOME}/shared/notes.txt", f"{HOME}/new.csv", "large.bin"):
            numpy.savetxt(name, numpy.ones(3))
            assert numpy.loadtxt(name).sum() == 3
    """,
    "Arrow": """
        import pandas, pyarrow, pyarrow.csv, pyarrow.feather, pyarrow.parquet
        table = pyarrow.table({"a": [1]})
        pandas.DataFrame({"a": [1]}).to_parquet("large.bin")
        pyarrow.parquet.write_table(table, f"{HOME}/shared/large.bin")
        assert pyarrow.parquet.read_table(f"{HOME}/shared/large.bin") == table
        pyarrow.feather.write_feather(table, ".hidden/large.bin")
        pyarrow.csv.write_csv(table, "runs/old/large.bin")
        with pyarrow.OSFile(f"{HOME}/shared/notes.txt", "wb") as file: file.write(b"new")
        assert isinstance(file, pyarrow.OSFile)
    """,
    "SQLite by address, raw files and folder handles": """
        import io
        for name in (f"{HOME}/shared/runs.db", ".hidden/runs.db"):
            sqlite3.connect(f"file:{name}?mode=rwc", uri=True).execute("create table t (a)")
        io.FileIO("large.bin", "w").write(b"new")
        assert isinstance(open("large.bin", "rb").raw, io.FileIO)
        folder = os.open(f"{HOME}/shared", os.O_RDONLY)
        os.write(os.open("large.bin", os.O_WRONLY, dir_fd=folder), b"new")
        os.unlink("notes.txt", dir_fd=folder)
        assert not Path(HOME, "shared/notes.txt").exists()
    """,
    "spawned pool": """
        import multiprocessing
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.starmap(shutil.copy, [("small.txt", f"{HOME}/shared/notes.txt")])
            pool.apply(os.truncate, ("large.bin", 1))
        assert os.path.getsize("large.bin") == 1
    """,
    "exported program": """
        program = torch.export.export(torch.nn.Linear(1, 1), (torch.ones(1),))
        torch.export.save(program, f"{HOME}/shared/model.pt2")
    """,
}
# The C library and a shell, of which Python's diversion knows nothing.
NATIVE = """
    import ctypes, subprocess
    libc = ctypes.CDLL(None)
    results = [libc.creat(f"{HOME}/shared/notes.txt".encode(), 0o600)]
    results.append(libc.unlink(b".hidden/large.bin"))
    results.append(-subprocess.call("echo new > large.bin", shell=True))
"""


def snapshot(folder):
    files = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mode) for path in files}


@pytest.fixture
def project(tmp_path):
    for folder in ("project", "project/runs/old", "project/.hidden", "shared"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "large.bin").write_bytes(LARGE)
    (tmp_path / "shared/notes.txt").write_text("notes")
    (tmp_path / "project/small.txt").write_text("small")
    (tmp_path / "project/helper.py").write_text("ANSWER = 42")
    (tmp_path / "project/linked").symlink_to(tmp_path / "shared")
    return tmp_path / "project"


def run_in(project, cell, protection, **changes):
    before = snapshot(project.parent)
    found = record(
        IMPORTS,
        f"HOME = {str(project.parent)!r}",
        cell,
        folder=project,
        protection=protection,
        **changes,
    )
    if found.protection != protection:
        pytest.skip(f"this system has no {protection}")
    assert found.error is None
    assert snapshot(project.parent) == before
    return found


def is_quick(name, protection):
    """The mirror diverts each function by itself. To the system's overlay, they are all alike."""
    if protection == "overlay":
        return name in ("read and import", "overwrite", "delete and rename", "workers")
    return protection == "mirror" and name not in ("Arrow", "exported program")


@pytest.mark.parametrize(
    ("name", "protection"),
    [
        pytest.param(*pair, marks=[pytest.mark.matrix] * (not is_quick(*pair)))
        for pair in product(CELLS, ("overlay", "landlock", "mirror"))
    ],
)
def test_files_are_left_alone(project, name, protection):
    run_in(project, CELLS[name], protection)


@pytest.mark.parametrize(
    ("protection", "check"),
    [
        ("overlay", "assert min(results) >= 0 and Path('large.bin').read_text() == 'new\\n'"),
        ("landlock", "assert max(results) < 0"),
    ],
)
def test_the_system_keeps_native_code_from_the_files(project, protection, check):
    run_in(project, f"{NATIVE}    {check}", protection, allow_shell=True)


@pytest.mark.parametrize("protection", ["overlay", "mirror"])
def test_what_was_changed_is_listed_but_not_what_was_provided(project, protection):
    cell = """
        open("small.txt", "a").close()
        import sys; sys.path.insert(0, f"{HOME}/project")
        import helper; assert helper.ANSWER == 7
    """
    found = run_in(project, cell, protection, files={str(project / "helper.py"): "ANSWER = 7"})
    assert found.diverted == [str(project / "small.txt")]


def test_large_data_is_not_copied(project):
    (project / "images").mkdir()
    for number in range(PREPARED_ENTRIES + 1):
        (project / "images" / str(number)).touch()
    cell = f"""
        import posix
        assert all(posix.readlink(name) for name in ("images", "large.bin"))
        assert len(list(Path().rglob("images/*"))) == {PREPARED_ENTRIES + 1}
        os.remove("images/0")
    """
    run_in(project, cell, "mirror")
