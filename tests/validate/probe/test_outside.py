"""Shell lines and uploads are skipped, and listed."""

import http.server
import threading

import pytest

from nbpatch.model.place import Place
from tests.validate.forked import record


@pytest.fixture
def hub():
    """A server of the test's own, in place of the model hub. It notes each request."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.path)
            self.send_error(403)

        do_GET = do_PUT = do_POST

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def shell_cells(marks):
    return (
        f"print(1)\n!touch {marks}/bang",
        f"%%bash\ntouch {marks}/bash",
        f"import os, subprocess\nos.system('touch {marks}/system')",
        f"subprocess.run(['touch', '{marks}/subprocess'], check=True)",
        f"lines = !touch {marks}/captured",
    )


def test_shell_lines_are_skipped(tmp_path):
    found = record(*shell_cells(tmp_path), "%pip --version")
    assert found.ending == "finished"
    assert list(tmp_path.iterdir()) == []
    assert [skipped.text.split()[0] for skipped in found.skipped] == [*["touch"] * 5, "pip"]
    assert found.skipped[0].place == Place(1, 2)


def test_shell_lines_run_when_allowed(tmp_path):
    check = "assert len(os.listdir()) == 5"
    found = record(*shell_cells("."), check, folder=tmp_path, allow_shell=True)
    assert (found.error, found.skipped) == (None, [])
    assert list(tmp_path.iterdir()) == []


def test_a_process_that_a_library_starts_still_runs():
    cell = """
        from IPython.utils.process import getoutput
        assert getoutput("echo ran").strip() == "ran"
    """
    found = record(cell)
    assert (found.ending, found.skipped) == ("finished", [])


def test_nothing_is_pushed_to_the_hub(hub):
    address, requests = hub
    found = record(
        f"import os\nos.environ['HF_ENDPOINT'] = {address!r}",
        f"""
        import huggingface_hub
        assert huggingface_hub.HfApi().endpoint == {address!r}
        huggingface_hub.create_repo("team/model")
        huggingface_hub.HfApi().upload_file(path_or_fileobj=b"1", path_in_repo="a", repo_id="t/m")
        assert os.environ["WANDB_MODE"] == "disabled"
        """,
    )
    assert (found.ending, requests) == ("finished", [])
    assert [skipped.text for skipped in found.skipped] == ["create_repo", "HfApi.upload_file"]


def test_a_tracker_is_off_whatever_the_notebook_asks_for(tmp_path):
    (tmp_path / "wandb.py").write_text("def init(mode=None): return mode\ndef sweep(_): 1 / 0")
    (tmp_path / "neptune.py").write_text("class Run:\n def __init__(s, mode=None): s.mode = mode")
    cell = """
        import neptune, wandb
        assert (wandb.init(mode="online"), neptune.Run(mode="sync").mode) == ("disabled", "debug")
        wandb.sweep({})
    """
    found = record(cell, folder=tmp_path)
    assert (found.error, [skipped.text for skipped in found.skipped]) == (None, ["sweep"])
