# The ways by which a setting reaches the run.
argparse: |
  import argparse
  parser = argparse.ArgumentParser()
  parser.add_argument("--learning-rate", "-l", type=float, default=1e-3)
  parser.add_argument("--clip", type=float, default=5, help="gradient clipping")
  parser.add_argument("-e", dest="epochs", type=int, default=3)
  args = parser.parse_args(args=[])
  optimizer = optim.Adam(model.parameters(), lr=args.learning_rate)
  for epoch in range(1, args.epochs + 1):
      for x, y in loader:
          optimizer.zero_grad()
          F.cross_entropy(model(x), y).backward()
          nn.utils.clip_grad_norm_(model.parameters(), args.clip)
          optimizer.step()
argparse-given-a-list:
  code: |
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=1e-3)
    args, _ = parser.parse_known_args("--lr 0.02".split())
    optimizer = optim.Adam(model.parameters(), lr=args.lr)
    EACH_BATCH
argparse-set-defaults: |
  import argparse
  parser = argparse.ArgumentParser()
  parser.add_argument("--lr", type=float, default=1e-3)
  parser.set_defaults(lr=0.02)
  args = vars(parser.parse_args(""))
  optimizer = optim.Adam(model.parameters(), lr=args["lr"])
  EACH_BATCH
namespace-from-a-dict:
  refuses: [fix-stuck-loss]
  unknown: [total_steps]
  code: |
    from types import SimpleNamespace
    defaults = dict(lr=1e-3, smoothing=0.1, wd=1e-3)
    cfg = SimpleNamespace(**{**defaults, "lr": 2e-3})
    criterion = nn.CrossEntropyLoss(label_smoothing=cfg.smoothing)
    optimizer = optim.Adam(model.parameters(), lr=cfg.lr, weight_decay=cfg.wd)
    for x, y in list(loader) * 3:
        optimizer.zero_grad()
        criterion(model(x), y).backward()
        optimizer.step()
wandb-config:
  libraries:
    wandb.py: |
      import sys, types
      def init(config, **_):
          sys.modules[__name__].config = types.SimpleNamespace(**config)
  code: |
    import wandb
    wandb.init(project="demo", config={"learning_rate": 0.02, "epochs": 3})
    config = wandb.config
    optimizer = optim.Adam(model.parameters(), lr=config.learning_rate)
    for epoch in range(config.epochs):
        for x, y in loader:
            UPDATE
setattr-from-kwargs: |
  class Config:
      lr = 1e-3
      epochs = 10
      def __init__(self, **kwargs):
          for key, value in kwargs.items():
              setattr(self, key, value)
  config = Config(lr=6e-3, epochs=3)
  optimizer = optim.Adam(model.parameters(), lr=config.lr)
  for epoch in range(config.epochs):
      for x, y in loader:
          UPDATE
kwargs-passed-down: |
  def make_optimizer(params, kind=optim.Adam, **options):
      return kind(params, **options)
  def fit(epochs=3, **options):
      optimizer = make_optimizer(model.parameters(), **options)
      for epoch in range(epochs):
          for x, y in loader:
              UPDATE
  fit(lr=2e-3, weight_decay=2e-3)
kwargs-without-a-rate: |
  def fit(**options):
      optimizer = optim.Adam(model.parameters(), **options)
      EACH_BATCH
  fit(weight_decay=1e-3)
get-with-a-fallback: |
  config = {"epochs": 3}
  optimizer = optim.Adam(model.parameters(), lr=config.get("lr", 2e-3))
  EACH_BATCH
or-fallback: |
  def fit(lr=None):
      lr = lr or 2e-3
      optimizer = optim.Adam(model.parameters(), lr=lr)
      EACH_BATCH
  fit()
from-the-environment:
  unknown: [lr]
  code: |
    import os
    LR = float(os.environ.get("SOME_RATE", "2e-3"))
    optimizer = optim.Adam(model.parameters(), lr=LR)
    EACH_BATCH
from-yaml-text:
  code: |
    import yaml
    config = yaml.safe_load("lr: 0.002\nepochs: 3")
    optimizer = optim.Adam(model.parameters(), lr=config["lr"])
    for epoch in range(config["epochs"]):
        for x, y in loader:
            UPDATE
rebound-in-a-later-cell: |
  lr = 0.1
  # %%
  lr = 2e-3
  optimizer = optim.Adam(model.parameters(), lr=lr)
  lr = 0.5
  # %%
  EACH_BATCH
optimizer-rebound: |
  optimizer = optim.SGD(model.parameters(), lr=0.1)
  scheduler = optim.lr_scheduler.StepLR(optimizer, 1)
  # %%
  optimizer = optim.Adam(model.parameters(), lr=2e-3)
  # %%
  EACH_BATCH
      scheduler.step()
debug-override: |
  class CFG:
      debug = True
      lr = 1e-4
      epochs = 50
  if CFG.debug:
      CFG.epochs = 3
      CFG.lr *= 10
  optimizer = optim.Adam(model.parameters(), lr=CFG.lr)
  for epoch in range(CFG.epochs):
      for x, y in loader:
          UPDATE
scaled-by-batch-size:
  kept: [BATCH]
  code: |
    BATCH, BASE_LR = 4, 0.1
    optimizer = optim.SGD(model.parameters(), lr=BASE_LR * BATCH / 256)
    EACH_BATCH
chained-assignment:
  kept: [noise]
  code: |
    lr = noise = 2e-3
    optimizer = optim.Adam(model.parameters(), lr=lr)
    X += noise
    EACH_BATCH
rate-also-sets-the-noise:
  kept: [jitter]
  code: |
    eta = 2e-3
    jitter = (2 * eta) ** 0.5
    X += jitter * torch.randn_like(X)
    optimizer = optim.Adam(model.parameters(), lr=eta)
    EACH_BATCH
rate-also-updates-by-hand:
  kept: [float(bias)]
  code: |
    lr = 2e-3
    bias = torch.zeros(())
    optimizer = optim.Adam(model.parameters(), lr=lr)
    EACH_BATCH
            bias -= lr
clip-also-clamps:
  kept: [float(X.max())]
  code: |
    CLIP = 5.0
    X.clamp_(-CLIP * 4, CLIP * 4)
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            nn.utils.clip_grad_norm_(model.parameters(), CLIP)
            optimizer.step()
smoothing-is-also-the-dropout:
  kept: ["model[1].p"]
  code: |
    REG = 0.1
    model = nn.Sequential(nn.Linear(6, 8), nn.Dropout(REG), nn.Linear(8, 3))
    criterion = nn.CrossEntropyLoss(label_smoothing=REG)
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
misleading-names:
  kept: [learning_rate, max_grad_norm, warmup_steps, label_smoothing]
  code: |
    learning_rate, max_grad_norm, warmup_steps, label_smoothing, alpha = 0.3, 9.0, 12, 0.4, 2e-3
    X += learning_rate + max_grad_norm + warmup_steps + label_smoothing
    optimizer = optim.Adam(model.parameters(), alpha)
    EACH_BATCH
global-set-in-a-function: |
  LR = 0.1
  def configure():
      global LR, optimizer
      LR = 2e-3
      optimizer = optim.Adam(model.parameters(), lr=LR)
  configure()
  EACH_BATCH
dataclass-replace: |
  from dataclasses import dataclass, field, replace
  @dataclass(frozen=True)
  class Optim:
      lr: float = 1e-3
      betas: tuple = (0.9, 0.95)
  @dataclass
  class Config:
      optim: Optim = field(default_factory=Optim)
      epochs: int = 3
  cfg = Config()
  cfg.optim = replace(cfg.optim, lr=2e-3)
  optimizer = optim.Adam(model.parameters(), lr=cfg.optim.lr, betas=cfg.optim.betas)
  EACH_BATCH
post-init: |
  from dataclasses import dataclass
  @dataclass
  class Config:
      size: str = "small"
      lr: float = 1e-3
      def __post_init__(self):
          if self.size == "small":
              self.lr = 2e-3
  optimizer = optim.Adam(model.parameters(), lr=Config().lr)
  EACH_BATCH
updated-dict: |
  import copy
  base = {"train": {"lr": 1e-3}}
  config = copy.deepcopy(base)
  config["train"].update({"lr": 2e-3})
  base["train"]["lr"] = 0.5
  optimizer = optim.Adam(model.parameters(), **config["train"])
  EACH_BATCH
partial-optimizer: |
  from functools import partial
  make = partial(optim.AdamW, lr=2e-3, weight_decay=0.1)
  optimizer = make(model.parameters())
  EACH_BATCH
colab-form: |
  #@title Settings
  rate = 0.002 #@param {type:"number"}
  kind = "adam" #@param ["adam", "sgd"]
  # %%
  optimizer = optim.Adam(model.parameters(), rate) if kind == "adam" else optim.SGD(model.parameters(), rate)
  EACH_BATCH
groups-with-a-divided-rate: |
  LR = 1e-3
  optimizer = optim.AdamW([
      {"params": model[0].parameters(), "lr": LR / 10},
      {"params": model[1].parameters()},
  ], lr=LR)
  EACH_BATCH
group-above-the-default: |
  LR = 1e-4
  optimizer = optim.AdamW([dict(params=model[0].parameters()), dict(params=model[1].parameters(), lr=10 * LR)], LR)
  EACH_BATCH
groups-decayed-by-layer:
  refuses: [fix-stuck-loss, set-lr]
  unknown: [lr]
  code: |
    def layerwise(model, lr, decay):
        groups = []
        for layer in reversed(model):
            groups.append({"params": layer.parameters(), "lr": lr})
            lr *= decay
        return groups
    optimizer = optim.AdamW(layerwise(model, 1e-3, 0.5), lr=5e-5)
    EACH_BATCH
group-added-later: |
  optimizer = optim.AdamW(model[0].parameters(), lr=1e-4)
  optimizer.add_param_group({"params": model[1].parameters(), "lr": 1e-3})
  EACH_BATCH
written-to-a-file: |
  %%writefile train.py
  import torch
  import torch.nn.functional as F

  def main():
      model = torch.nn.Linear(6, 3)
      loader = [(20 * torch.randn(4, 6), torch.randint(3, (4,))) for _ in range(10)]
      optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
      EACH_BATCH

  if __name__ == "__main__":
      main()
  # %%
  !python train.py
written-file-given-arguments: |
  %%writefile train.py
  import argparse
  import torch
  import torch.nn.functional as F
  parser = argparse.ArgumentParser()
  parser.add_argument("--lr", type=float, default=0.1)
  args = parser.parse_args()
  model = torch.nn.Linear(6, 3)
  loader = [(20 * torch.randn(4, 6), torch.randint(3, (4,))) for _ in range(10)]
  optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
  EACH_BATCH
  # %%
  !python train.py --lr 0.002
written-module-is-imported: |
  %%writefile engine.py
  import torch.nn.functional as F

  def train(model, loader, optimizer):
      EACH_BATCH
  # %%
  import engine
  engine.train(model, loader, optim.Adam(model.parameters(), lr=2e-3))
settings-from-a-run-file:
  files: {settings.py: "LR = 2e-3\n"}
  code: |
    LR = 0.1
    %run settings.py
    optimizer = optim.Adam(model.parameters(), lr=LR)
    EACH_BATCH
settings-from-a-star-import:
  files: {settings.py: "LR = 2e-3\n"}
  code: |
    LR = 0.1
    from settings import *
    optimizer = optim.Adam(model.parameters(), lr=LR)
    EACH_BATCH
loop-in-a-module:
  refuses: [fix-stuck-loss, warmup, cosine-decay]
  only: [fix-stuck-loss, set-lr, clip-grad-norm, cosine-decay, warmup, inspect]
  files:
    engine.py: |
      import torch
      import torch.nn.functional as F
      def train(model, loader, lr=0.1, clip=5.0):
          optimizer = torch.optim.Adam(model.parameters(), lr=lr)
          for epoch in range(3):
              for x, y in loader:
                  optimizer.zero_grad()
                  F.cross_entropy(model(x), y).backward()
                  torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
                  optimizer.step()
  code: |
    from engine import train
    train(model, loader, lr=2e-3)
