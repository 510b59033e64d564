"""OmegaConf and Hydra, against the libraries themselves."""

from pathlib import Path

import hydra
import pytest

from nbpatch import api
from tests.configs.project import FIT, MODEL, assert_followed, patch, reading, script, write

LOAD = "from omegaconf import OmegaConf\ncfg = OmegaConf.load('c.yaml')\n"
CONFIG = "base_lr: 5e-1\noptim:\n  lr: ${base_lr}\n  same: ${.decay}\n  decay: 0.0\n"


@pytest.mark.parametrize(
    "setup, rate, name, old, new",
    [
        ("", 0.5, "c.yaml", "5e-1", "3.0e-4"),
        ("cfg.base_lr = 0.25", 0.25, "train.py", "0.25", "3e-4"),
        ("cfg = OmegaConf.merge(cfg, {'base_lr': 0.25})", 0.25, "train.py", "0.25", "3e-4"),
        (
            "cfg.merge_with(OmegaConf.from_dotlist(['optim.lr=0.25']))",
            0.25,
            "train.py",
            "0.25",
            "3e-4",
        ),
        ("OmegaConf.update(cfg, 'optim.lr', 0.25)", 0.25, "train.py", "0.25", "3e-4"),
        (
            "import copy\ncfg = copy.deepcopy(cfg)\ncfg.base_lr = 0.25",
            0.25,
            "train.py",
            "0.25",
            "3e-4",
        ),
        ("OmegaConf.resolve(cfg)\ncfg.base_lr = 0.25", 0.5, "c.yaml", "5e-1", "3.0e-4"),
        ("cfg = OmegaConf.merge(cfg, OmegaConf.from_cli())", 0.5, "c.yaml", "5e-1", "3.0e-4"),
        ("cfg = OmegaConf.to_container(cfg, resolve=True)", 0.5, "c.yaml", "5e-1", "3.0e-4"),
    ],
)
def test_omegaconf_is_followed(setup, rate, name, old, new):
    files = {"train.py": script(LOAD + setup, "cfg['optim']['lr']"), "c.yaml": CONFIG}
    assert_followed(files, rate, name, old, new)


@pytest.mark.parametrize(
    "text, old",
    [
        ("noise: 0.5\noptim:\n  lr: ${noise}\n", "${noise}"),
        ("lr: 0.5\nnoise: ${lr}\noptim:\n  lr: '${..lr}'\n", "'${..lr}'"),
    ],
)
def test_an_interpolation_is_replaced_where_its_target_feeds_something_else(text, old):
    files = {"train.py": script(LOAD, "cfg.optim.lr"), "c.yaml": text}
    assert_followed(files, 0.5, "c.yaml", old, "3.0e-4")


@pytest.mark.parametrize("value", ["${oc.env:LR}", "${optim.lr}", "${nowhere}", "???"])
def test_what_omegaconf_leaves_open_is_unknown(value):
    write({"train.py": script(LOAD, "cfg.optim.lr"), "c.yaml": f"optim:\n  lr: {value}"})
    assert reading().status == "unknown"


GROUPS = {
    "conf/optim/base.yaml": "lr: 0.01\nmomentum: 0.9",
    "conf/optim/slow.yaml": "defaults:\n  - base\nlr: 0.02",
    "conf/optim/inherited.yaml": "defaults:\n  - _self_\n  - base\nlr: 0.03",
    "conf/optim/global.yaml": "\n#@package _global_\noptim: {lr: 0.04}",
    "conf/other/fast.yaml": "lr: 0.05",
    "conf/model/net.yaml": "defaults:\n  - /other@_global_.optim: fast\nwidth: 1",
    "conf/trial/a.yaml": "# @package _global_\ndefaults:\n  - override /optim: slow\nname: a",
    "conf/trial/b.yaml": "# @package _global_\noptim: {lr: 0.06}",
    "conf/common.yaml": "optim: {lr: 0.07}",
}


@pytest.mark.parametrize(
    "main, overrides",
    [
        ("defaults: [optim: slow, _self_]", []),
        ("defaults: [optim: inherited, _self_]", []),
        ("defaults: [optim: global, _self_]", []),
        ("defaults: [_self_, optim: base]\noptim: {lr: 0.08}", []),
        ("defaults: [optim: base, _self_]\noptim: {lr: 0.08}", []),
        ("defaults: [optim: base, common, _self_]", []),
        ("defaults: [other@optim: fast, optional optim: none, _self_]", []),
        ("defaults: [optim: base, model: net, _self_]", []),
        ("defaults: [optim: [slow, base], _self_]", []),
        ("defaults: [optim: base, trial: a, _self_, override hydra/job_logging: none]", []),
        ("defaults: [_self_, optim: base, trial: null]", []),
        ("defaults: [_self_, optim: base, trial: null]", ["trial=a"]),
        ("defaults: [_self_, optim: base, trial: a]", ["optim=global"]),
        ("defaults: [optim: base, _self_]", ["+trial=b"]),
        ("defaults: [optim: base, _self_]", ["+trial=a"]),
        ("defaults: [optim: base, _self_]", ["optim=slow", "++optim.lr=9e-2"]),
    ],
)
def test_a_config_is_composed_as_hydra_composes_it(main, overrides):
    setup = (
        "import hydra\nwith hydra.initialize(config_path='conf', version_base=None):\n"
        f"    cfg = hydra.compose('main', {overrides})"
    )
    write({**GROUPS, "conf/main.yaml": main, "train.py": script(setup, "cfg.optim.lr")})
    with hydra.initialize_config_dir(str(Path("conf").resolve()), version_base=None):
        assert reading().value == hydra.compose("main", overrides).optim.lr


MAIN = f"""\
{MODEL}{FIT}import hydra
{{}}
@hydra.main(version_base=None, config_path="conf", config_name="main")
def main(cfg):
    fit({{}})
main()
"""


@pytest.mark.parametrize(
    "config, made",
    [
        ("_target_: torch.optim.SGD\nlr: 0.5", "(cfg.optim, model.parameters())"),
        (
            "{_target_: torch.optim.SGD, _partial_: true, lr: 0.5}",
            "(cfg.optim)(model.parameters())",
        ),
        (
            "_target_: lab.Maker\nmake: {_target_: torch.optim.SGD, _partial_: true, lr: 0.5}",
            "(cfg.optim).make(model.parameters())",
        ),
    ],
)
def test_an_object_that_hydra_makes_is_followed(config, made):
    files = {
        "train.py": MAIN.format("", f"hydra.utils.instantiate{made}"),
        "lab.py": "class Maker:\n    def __init__(self, make):\n        self.make = make",
        "conf/main.yaml": "defaults: [optim: mine]",
        "conf/optim/mine.yaml": config,
    }
    assert_followed(files, 0.5, "conf/optim/mine.yaml", "0.5", "3.0e-4")


def test_a_structured_config_gives_the_defaults():
    schema = (
        "import dataclasses\n@dataclasses.dataclass\nclass Schema:\n    lr: float = 0.5\n"
        "hydra.core.config_store.ConfigStore.instance().store(name='schema', node=Schema)"
    )
    files = {
        "train.py": MAIN.format(schema, "torch.optim.SGD(model.parameters(), cfg.lr)"),
        "conf/main.yaml": "defaults: [schema, _self_]",
    }
    assert_followed(files, 0.5, "train.py", "0.5", "3e-4")


def test_a_missing_config_is_named_where_it_hides_the_run():
    write({"train.py": MAIN.format("", "hydra.utils.instantiate(cfg.optim, model.parameters())")})
    assert not api.inspect("train.py").runs
    assert "conf/main.yaml cannot be read" in patch().reason
