"""YAML, JSON and TOML files that the code loads."""

import json
from pathlib import Path

import pytest

from tests.configs.project import (
    FIT,
    MODEL,
    NEW_RATE,
    assert_followed,
    patch,
    rate_when_run,
    reading,
    script,
    write,
)
from tests.harness import snippets
from tests.harness.patching import notebook_text
from tests.harness.running import train

LOADS = {
    "yaml": "import yaml\ncfg = yaml.safe_load(open('c.yaml', encoding='utf-8'))",
    "json": "import json\nwith open('c.json', 'rb') as file:\n    cfg = json.load(file)",
    "toml": "import tomllib, pathlib\ncfg = tomllib.loads(pathlib.Path('c.toml').read_text())",
}
RATE = "cfg['optim']['lr']"


def project(kind, text, rate=RATE):
    return {"train.py": script(LOADS[kind], rate), f"c.{kind}": text}


@pytest.mark.parametrize(
    "kind, text, new",
    [
        ("yaml", "# é\r\n---\r\noptim:   {é: 'ü', lr:  0.002 }  # peak\r\nx: 2.0e-3", "3.0e-4"),
        ("yaml", "\ufeffoptim:\n  lr: !!float 0.002\n  when: 2024-01-01\n", "3.0e-4"),
        ("yaml", "optim:\n  lr: 0.1\n  lr: &unused\n    0.002\n", "3.0e-4"),
        ("json", '{"a": "\\"lr\\": [1", "é": [[], {}, NaN],\n\t"optim" : {"lr":0.002}}', "3e-4"),
        ("toml", "[[a]]\nx = [1, [2], {y = 3}] # z = 1\n[optim]\n'lr' = 0.002\n[[a]]\n", "3e-4"),
        ("toml", 's = """\nlr = 1"""\nt = 1979-05-27 07:32:00\noptim."lr" = 0.002', "3e-4"),
        ("toml", "optim = { betas = [\n  0.9, # one\n], lr = 0.002 }\r\n", "3e-4"),
    ],
)
def test_one_value_changes_and_no_other_byte(kind, text, new):
    assert_followed(project(kind, text), 0.002, f"c.{kind}", "0.002", new)


def test_text_that_the_code_converts_is_still_the_origin():
    files = project("yaml", "optim:\n  lr: 2e-3\n", f"float({RATE})")
    assert_followed(files, 0.002, "c.yaml", "2e-3", "3.0e-4")


@pytest.mark.parametrize(
    "setup",
    [
        "from types import SimpleNamespace\ncfg = SimpleNamespace(**cfg['optim'])",
        "import dataclasses\n@dataclasses.dataclass\nclass C:\n    lr: float = 1.0\n"
        "cfg = C(**cfg['optim'])",
        "import pydantic\nclass O(pydantic.BaseModel):\n    lr: float\n"
        "class C(pydantic.BaseModel):\n    optim: O\ncfg = C(**cfg).optim",
        "import argparse\np = argparse.ArgumentParser()\np.add_argument('--lr', default=1.0)\n"
        "p.set_defaults(**cfg['optim'])\ncfg = p.parse_args()",
        "class C: pass\nentries, cfg = cfg['optim'], C()\n"
        "for key, value in entries.items():\n    setattr(cfg, key, value)",
    ],
)
def test_a_config_is_followed_into_an_object(setup):
    files = {
        "train.py": script(f"{LOADS['yaml']}\n{setup}", "cfg.lr"),
        "c.yaml": "optim: {lr: 0.5}",
    }
    assert_followed(files, 0.5, "c.yaml", "0.5", "3.0e-4")


@pytest.mark.parametrize(
    "path",
    [
        "os.path.join(os.path.dirname(os.path.abspath(__file__)), '..', 'conf', 'c.json')",
        "Path(__file__).resolve().parent.parent / 'conf' / f'{NAME}.json'",
        "'conf/' + NAME + '.json'",
    ],
)
def test_a_path_is_worked_out(path):
    setup = f"import json, os\nfrom pathlib import Path\nNAME = 'c'\ncfg = json.load(open({path}))"
    files = {"run/a.py": script(setup, "cfg['lr']"), "conf/c.json": '{"lr": 0.5}', "setup.py": ""}
    assert_followed(files, 0.5, "conf/c.json", "0.5", "3e-4", "run/a.py", ["run/a.py"])


def test_an_alias_is_edited_in_place_of_an_anchor_that_is_something_else():
    files = project("yaml", "noise: &small 0.002\noptim:\n  lr: *small\n")
    assert_followed(files, 0.002, "c.yaml", "*small", "3.0e-4")


def test_an_anchor_that_only_serves_the_rate_is_edited():
    files = project("yaml", "base_lr: &base 0.002\noptim:\n  lr: *base\n")
    assert_followed(files, 0.002, "c.yaml", "0.002", "3.0e-4")


@pytest.mark.parametrize(
    "text",
    [
        "optim:\n  lr: &small 0.002\nnoise: *small\n",
        "other: &other\n  lr: 0.002\noptim:\n  <<: *other\n",
        "optim: &optim\n  lr: 0.002\nother: *optim\n",
    ],
)
def test_a_value_that_another_key_shares_stays_and_the_report_says_so(text):
    outcome = assert_followed(project("yaml", text), 0.002, "train.py", RATE, "3e-4")
    assert any("`lr` in c.yaml no longer has any effect" in each for each in outcome.warnings)


def test_a_list_is_edited_in_the_config():
    setup = f"{LOADS['yaml']}\nfit(torch.optim.Adam(model.parameters(), **cfg))"
    write({"train.py": MODEL + FIT + setup, "c.yaml": "lr: 0.1\nbetas: [0.9, 0.999]  # Adam\n"})
    assert patch(recipe="set: {betas: [0.8, 0.95]}").status == "changed"
    assert Path("c.yaml").read_text() == "lr: 0.1\nbetas: [0.8, 0.95]  # Adam\n"


@pytest.mark.parametrize(
    "kind, text, words",
    [
        ("yaml", None, "there is no such file"),
        ("yaml", "optim: [", "line 1"),
        ("yaml", "\n", "is empty"),
        ("yaml", "a: 1\n---\nb: 2", "another document"),
        ("yaml", "optim: &a [*a]", "alias"),
        ("yaml", "optim: !include other.yaml", "!include"),
        ("yaml", "[" * 5000, "nested too deeply"),
        ("json", '{"optim": {"lr": 0.1},}', "line 1"),
        ("json", json.dumps({"optim": {"lr": 0.1}, "a": "x" * 300_000}), "larger than"),
        ("json", json.dumps({"optim": {"lr": 0.1}, "a": [0] * 20_000}), "more than 10,000"),
        ("toml", "[optim\n", "line 1"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_config_that_cannot_be_read_is_named(kind, text, words):
    write({name: each for name, each in project(kind, text).items() if each})
    assert reading().status == "unknown"
    assert f"c.{kind}" in reading().reason and words in reading().reason


def test_a_broken_config_is_named_through_a_dataclass():
    setup = "import dataclasses\n@dataclasses.dataclass\nclass C:\n    lr: float = 1.0\n"
    write({"train.py": script(f"{LOADS['json']}\n{setup}cfg = C(**cfg)", "cfg.lr"), "c.json": "{"})
    assert "c.json cannot be read" in reading().reason


def test_nothing_outside_the_project_is_read():
    write({"../c.yaml": "optim: {lr: 0.5}", "train.py": script(LOADS["yaml"], RATE)})
    Path("c.yaml").symlink_to("../c.yaml")
    assert "outside the project" in reading().reason


@pytest.mark.parametrize(
    "cell",
    [
        "%%writefile c.yaml\noptim:\n  lr: 0.002\n",
        "%%bash\ncat > c.yaml <<'END'\noptim:\n  lr: 0.002\nEND",
        "%%bash\necho\ncat << END > c.yaml\noptim:\n  lr: 0.002\nEND\n",
    ],
)
def test_a_config_that_a_cell_writes_is_edited_in_that_cell(cell):
    cells = [cell, script(LOADS["yaml"], RATE)]
    write({"a.ipynb": notebook_text(cells), "c.yaml": "optim: {lr: 0.9}"})
    assert reading("a.ipynb").value == 0.002
    assert patch("a.ipynb", follow=False).changes[0].after == cell.replace("0.002", "3.0e-4")


def test_a_config_that_the_code_dumps_is_edited_in_its_dict():
    dump = "import json\nwith open('c.json', 'w') as out:\n    json.dump({'lr': 0.5}, out)\n"
    files = {"train.py": script(dump + LOADS["json"], "cfg['lr']")}
    assert_followed(files, 0.5, "train.py", "0.5", "3e-4")


@pytest.mark.parametrize(
    "change",
    [
        "!sed -i s/0.5/0.7/ c.yaml",
        "print('optim: {lr: 0.7}', file=open('c.yaml', 'w'))",
        "open('c.yaml', 'a').write('optim: {lr: 0.7}')",
        "import shutil\nshutil.copy('other.yaml', 'c.yaml')",
        "import os\nos.chdir(input())",
    ],
)
def test_a_config_that_may_have_been_replaced_is_unknown(change):
    cells = [change, script(LOADS["yaml"], RATE)]
    write({"a.ipynb": notebook_text(cells), "c.yaml": "optim: {lr: 0.5}"})
    assert reading("a.ipynb").status == "unknown"


@pytest.mark.parametrize(
    "setup, folder",
    [
        ("import sys\nsys.path.append('lib')", "lib"),
        ("import sys, os\nsys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))", "."),
    ],
)
def test_modules_are_found_through_sys_path(setup, folder):
    name = f"{folder}/pkg/base.py".removeprefix("./")
    files = {
        "run/a.py": script(f"{setup}\nfrom pkg.knobs import LR", "LR"),
        f"{folder}/pkg/knobs.py": "from .base import LR",
        name: "LR = 0.5",
        "pyproject.toml": "",
    }
    assert_followed(files, 0.5, name, "0.5", "3e-4", "run/a.py", ["run/a.py"])


def test_a_configurator_leaves_the_default_and_the_report_names_it():
    configurator = (
        "import sys\nfrom ast import literal_eval\nfor arg in sys.argv[1:]:\n"
        "    key, value = arg[2:].split('=')\n    globals()[key] = literal_eval(value)\n"
    )
    setup = "peak = 0.5\nexec(open('knobs.py').read())"
    files = {"train.py": script(setup, "peak"), "knobs.py": configurator}
    outcome = assert_followed(files, 0.5, "train.py", "0.5", "3e-4")
    assert any("knobs.py can still override peak" in each for each in outcome.warnings)
    assert rate_when_run("train.py", "--peak=0.7") == 0.7
    write({"a.ipynb": notebook_text(["!python train.py --peak=0.7"])})
    assert reading("a.ipynb").value == 0.7


TRAINER = """
TINY_BERT
{}
hf.Trainer(bert, args, train_dataset=rows).train()"""


def test_trainer_arguments_are_followed_through_a_json_file():
    made = """import json
options = {"output_dir": "out", "learning_rate": 0.01, "num_train_epochs": 1, **quiet}
with open("a.json", "w") as out:
    json.dump(options, out)
(args,) = hf.HfArgumentParser(hf.TrainingArguments).parse_json_file("a.json")"""
    step = "set: {lr: 3e-4, weight_decay: 0.5}"
    result = snippets.patched(step, TRAINER.format(made))
    assert '"weight_decay": 0.5' in result[-1]
    assert max(train(result).run.rates) == pytest.approx(NEW_RATE)


@pytest.mark.parametrize(
    "config, recipe, parameters",
    [
        ({"scheduler": {"type": "WarmupLR"}}, "cosine-decay", {}),
        ({"optimizer": {"params": {"lr": 0.01}}}, "set-lr", {"lr": 0.5}),
    ],
)
def test_what_a_deepspeed_config_decides_is_not_patched_in_the_trainer(config, recipe, parameters):
    code = TRAINER.format("args = hf.TrainingArguments(learning_rate=0.01, deepspeed='ds.json')")
    files = {"ds.json": json.dumps(config)}
    assert snippets.read(code, files=files) == 0.01
    assert snippets.apply(recipe, code, files=files, **parameters)[0].status == "refused"


def test_the_optimizer_in_a_deepspeed_config_is_read():
    start = "import deepspeed\ndeepspeed.initialize(model=model, config='ds.json')"
    config = '{"optimizer": {"type": "AdamW", "params": {"lr": 0.5}}}'
    write({"train.py": MODEL + start, "ds.json": config})
    assert patch().status == "changed"
    assert Path("ds.json").read_text() == config.replace("0.5", "3e-4")
