"""`--stand-in`. The hub is set to offline, and addresses are of a loopback server that fails."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nbpatch.notebook.files import document_from_sources
from nbpatch.validate import stand_in
from tests.cli.project import invoke, nbpatch, notebook
from tests.validate.forked import record

TRAIN = """\
import torch
tokens = torch.tensor(list(text.encode()))
model = torch.nn.Embedding(256, 256)
opt = torch.optim.AdamW(model.parameters(), lr=0.05)
for step in range(100):
    at = torch.randint(len(tokens) - 1, (256,))
    torch.nn.functional.cross_entropy(model(tokens[at]), tokens[at + 1]).backward()
    opt.step()
    opt.zero_grad()"""
HUB = """\
from datasets import load_dataset
stream = load_dataset("some/corpus", "en", split="train", streaming=True)
rows = stream.shuffle(seed=0, buffer_size=100).skip(5000).take(20)
assert len([row["story"] for row in rows]) == 20

splits = load_dataset("some/corpus").remove_columns(["meta"])
assert splits["train"].column_names == ["story"]
assert set(splits["train"]["story"]).isdisjoint(splits["validation"]["story"])
assert len(splits["train"].select(range(10**6))) == len(splits["train"])
first, later = load_dataset("some/corpus", split=["train[:100]", "train[100:]"])
assert len(first) == 100 and set(first["story"]).isdisjoint(later["story"])

open("own.txt", "w").write("mine")
assert load_dataset("text", data_files="own.txt", split="train")[0] == {"text": "mine"}"""


@pytest.fixture(autouse=True)
def offline(monkeypatch, in_tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def address():
    class Unavailable(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

    with HTTPServer(("127.0.0.1", 0), Unavailable) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def with_stand_in(tmp_path, *cells):
    cells = ("import os; os.environ.update(HF_HUB_OFFLINE='1', no_proxy='127.0.0.1')", *cells)
    file = stand_in.write_stand_in(document_from_sources(cells), None, tmp_path)
    return record(*cells, stand_in=file)


def test_a_failed_download_suggests_it_and_the_report_disowns_the_data(address, tmp_path):
    fetch = f"import urllib.request\ntext = urllib.request.urlopen('{address}/plays.txt').read()"
    path = notebook("a.ipynb", (f"{fetch}.decode()", TRAIN))
    failed = invoke("validate", path)
    assert failed.returncode == 3 and "--stand-in" in failed.stdout

    (tmp_path / "sample.txt").write_text("To be, or not to be.\n" * 1000)
    done = invoke("validate", path, "--stand-in", "--data=sample.txt", "--format=json")
    (result,) = json.loads(done.stdout)["files"]
    assert (result["verdict"], result["steps"]) == ("pass", 60)
    assert "not the notebook's: the text of sample.txt stood in for plays.txt" in done.stdout


@pytest.mark.matrix
def test_data_sets_of_the_hub_are_replaced_streamed_or_not_and_local_ones_are_kept(tmp_path):
    pytest.importorskip("datasets")
    ran = with_stand_in(tmp_path, HUB)
    assert ran.error is None
    assert {replaced.message for replaced in ran.stand_ins} == {"some/corpus"}


def test_text_files_are_replaced_however_they_are_fetched(address, tmp_path):
    ran = with_stand_in(
        tmp_path,
        f"base = '{address}'\n!wget -q {{base}}/a.txt\n!curl -Lo data/b.txt {address}/x.txt",
        "import urllib.request\nurllib.request.urlretrieve(base + '/c.txt?raw=1', 'c.txt')",
        "assert open('a.txt').read() == open('data/b.txt').read() == open('c.txt').read() != ''",
        "urllib.request.urlopen(base + '/vocab.txt')",
    )
    assert [replaced.message for replaced in ran.stand_ins] == ["a.txt", "x.txt", "c.txt"]
    assert (ran.error.name, ran.error.place.cell) == ("HTTPError", 5)


@pytest.mark.matrix
def test_labels_that_text_cannot_replace_are_no_fault_of_the_notebook():
    pytest.importorskip("datasets")
    load = "from datasets import load_dataset\ntext = load_dataset('reviews')['train'][0]['label']"
    path = notebook("a.ipynb", (load, TRAIN))
    assert "--stand-in" in nbpatch("validate", path).stdout
    done = nbpatch("validate", path, "--stand-in")
    assert done.returncode == 3 and "The stand-in may be the cause" in done.stdout
