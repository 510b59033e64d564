# A notebook is `base` with one choice for each habit, and the first choice is the plain one.
# A line `<slot>` stands for that slot's lines, and `$slot` for its text. A later habit overrides an
# earlier one's slot, but adds to one that is written `slot+`. `# %%` starts a cell.
base:
  notebook: |
    import itertools, os
    import torch
    import torch.nn.functional as F
    from torch import nn, optim
    from torch.optim import lr_scheduler
    from torch.utils.data import DataLoader, TensorDataset
    <top>
    # %%
    <config>
    # %%
    X = 10 * torch.randn(32, 5)
    Y = X[:, :3].argmax(1)
    dataset = TensorDataset(X, Y)
    <data>
    # %%
    <model>
    # %%
    <training>
    # %%
    <afterwards>
  training: |
    <preparation>
    # %%
    <magic>
    <loop>
  preparation: |
    <optimizer>
    <scheduler>
    <setup>
    <resume>
  loop: |
    for epoch in range($first, $epochs):
        <epoch>
  epoch: |
    <epoch_start>
    <batches_loop>
    <flush>
    <evaluation>
    <epoch_end>
    <save>
  batches_loop: |
    for i, (x, y) in enumerate($batches):
        <turn>
  turn: <work>
  work: |
    <turn_start>
    <zero_first>
    <forward>
    <backward>
    <after_backward>
    <stepping>
    <turn_end>
  stepping: <update>
  update: |
    <before_step>
    <step>
    <step_second>
    <zero>
    <step_end>
  backward: loss.backward()
  step: optimizer.step()
  zero: optimizer.zero_grad()
  first: "0"
  net: model
  batches: loader
  per_epoch: len(loader)
  window: "1"
  returned: optimizer
  total: $epochs * -(-$per_epoch // $window)
  saved: '"model": model, "optimizer": optimizer'

config:
  constants: {config: "LR = 0.01\nEPOCHS = 5", lr: LR, epochs: EPOCHS}
  literals: {lr: "0.01", epochs: "5"}
  unpacked: {config: "rate, passes = 1e-2, 5  # tuned", lr: rate, epochs: passes}
  dict: &dict {config: 'cfg = {"lr": 0.01, "epochs": 5}', lr: 'cfg["lr"]', epochs: 'cfg["epochs"]'}
  updated dict: {<<: *dict, config: "cfg = dict(lr=0.1, epochs=50)\ncfg.update(lr=0.01, epochs=5)"}
  merged dict: {<<: *dict, config: "base = dict(lr=0.1, epochs=5)\ncfg = {**base, 'lr': 0.01}"}
  class: &attributes {config: "class cfg:\n    lr = 0.01\n    epochs = 5", lr: cfg.lr, epochs: cfg.epochs}
  dataclass:
    <<: *attributes
    config: |
      from dataclasses import dataclass
      @dataclass
      class Config:
          lr: float = 0.1
          epochs: int = 5
      cfg = Config(lr=0.01)
  argparse:
    <<: *attributes
    config: |
      import argparse
      parser = argparse.ArgumentParser()
      parser.add_argument("--lr", type=float, default=0.01)
      parser.add_argument("--epochs", type=int, default=50)
      cfg = parser.parse_args(["--epochs", "5"])
  set by a function:
    <<: *attributes
    config: |
      from types import SimpleNamespace
      def override(target, **values):
          for key, value in values.items():
              setattr(target, key, value)
      cfg = SimpleNamespace(lr=0.1, epochs=50)
      override(cfg, lr=0.01, epochs=5)
  environment: {config: "LR = float(os.environ.get('RATE', 0.01))\nN = int(os.getenv('N', 5))", lr: LR, epochs: N}
  derived: {config: "BASE, SCALE = 0.005, 2\nLR = BASE * SCALE\nN = 10 // SCALE", lr: LR, epochs: N}
  debug switch: {config: "QUICK = True\nLR, N = 0.1, 50\nif QUICK:\n    LR, N = 0.01, 5", lr: LR, epochs: N}

data:
  loader: {data: "loader = DataLoader(dataset, batch_size=4)"}
  shuffled, short last batch: {data: "loader = DataLoader(dataset, 5, shuffle=True)"}
  drop last: {data: "loader = DataLoader(dataset, batch_size=5, drop_last=True)"}
  list: {data: "loader = list(zip(X.split(4), Y.split(4)))"}
  size read at run time: {data: "loader = DataLoader(TensorDataset(X[Y >= 0], Y[Y >= 0]), 4)"}
  generator:
    data: |
      def slices(size):
          for start in range(0, len(X), size):
              yield X[start : start + size], Y[start : start + size]
    batches: slices(4)
    per_epoch: "8"
  stream:
    data: |
      class Stream(torch.utils.data.IterableDataset):
          def __iter__(self):
              return iter(zip(X, Y))
      loader = DataLoader(Stream(), batch_size=4)
    per_epoch: "8"
  sampler with no length:
    data: |
      class Sorted(torch.utils.data.Sampler):
          def __iter__(self):
              return iter(Y.argsort().tolist())
      loader = DataLoader(dataset, batch_size=4, sampler=Sorted())
    per_epoch: "8"
  grows:
    data: |
      rows = list(range(16))
      loader = DataLoader(torch.utils.data.Subset(dataset, rows), batch_size=4)
    epoch_end+: rows.extend(range(8))
    per_epoch: "12"
  remade each epoch:
    data: loader = DataLoader(dataset, batch_size=16)
    epoch_start+: loader = DataLoader(dataset, batch_size=4)
    per_epoch: "8"
  switches split:
    data: |
      class Splits(torch.utils.data.Dataset):
          size = 8
          def __len__(self):
              return self.size
          def __getitem__(self, index):
              return dataset[index]
      splits = Splits()
      loader = DataLoader(splits, batch_size=4)
    epoch_start+: splits.size = 32
    epoch_end+: splits.size = 8
    per_epoch: "8"
  progress bar: {data: "from tqdm.auto import tqdm\nloader = DataLoader(dataset, 4)", batches: "tqdm(loader, leave=False)"}
  paired: {data: "loader, other = DataLoader(X, 4), DataLoader(Y, 4)", batches: "zip(loader, other)"}
  first few: {data: "loader = DataLoader(dataset, 2)", batches: "itertools.islice(loader, 7)", per_epoch: "7"}
  chained: {data: "loader = DataLoader(dataset, 8)", batches: "itertools.chain(loader, loader)", per_epoch: "8"}
  filtered:
    data: loader = DataLoader(dataset, 2)
    batches: (pair for n, pair in enumerate(loader) if n % 2)
    per_epoch: "8"
  wrapped:
    data: |
      class OnDevice:
          def __init__(self, inner):
              self.inner = inner
          def __len__(self):
              return len(self.inner)
          def __iter__(self):
              for x, y in self.inner:
                  yield x.to("cpu"), y.to("cpu")
      loader = OnDevice(DataLoader(dataset, batch_size=4))

model:
  sequential: &sequential {model: "model = nn.Sequential(nn.Linear(5, 6), nn.ReLU(), nn.Linear(6, 3))"}
  class:
    model: |
      class Net(nn.Sequential):
          def __init__(self):
              super().__init__(nn.Linear(5, 6), nn.Dropout(0.1), nn.Linear(6, 3))
      model = Net().to("cuda" if torch.cuda.is_available() else "cpu")
  from a function:
    model: |
      def build(width):
          return nn.Sequential(nn.Linear(5, width), nn.LayerNorm(width), nn.Linear(width, 3))
      model = build(6)
  lazy: {model: "model = nn.Sequential(nn.LazyLinear(6), nn.ReLU(), nn.Linear(6, 3))"}
  weight norm: {model: "model = nn.Sequential(nn.utils.weight_norm(nn.Linear(5, 6)), nn.ReLU(), nn.Linear(6, 3))"}
  unfrozen later:
    model: |
      model = nn.Sequential(nn.Linear(5, 6), nn.ReLU(), nn.Linear(6, 3))
      model[0].requires_grad_(False)
    epoch_start+: "if epoch == 1:\n    model[0].requires_grad_(True)"

optimizer:
  adamw: {optimizer: "optimizer = optim.AdamW($net.parameters(), lr=$lr, weight_decay=0.1)"}
  by position: {optimizer: "optimizer = optim.Adam($net.parameters(), $lr)"}
  default rate: {optimizer: "optimizer = optim.AdamW($net.parameters())"}
  sgd: {optimizer: "optimizer = optim.SGD(\n    $net.parameters(),\n    lr=$lr,\n    momentum=0.9,  # usual\n)"}
  options: {optimizer: "options = dict(lr=$lr, eps=1e-6)\noptimizer = optim.AdamW($net.parameters(), **options)"}
  by name: {optimizer: "optimizer = getattr(optim, 'RMSprop')($net.parameters(), lr=$lr)"}
  groups:
    optimizer: |
      groups = [{"params": $net[0].parameters(), "lr": $lr / 10}, {"params": $net[2].parameters()}]
      optimizer = optim.AdamW(groups, lr=$lr)
  exempt by name:
    optimizer: |
      named = list($net.named_parameters())
      groups = [
          {"params": [p for n, p in named if "bias" not in n], "weight_decay": 0.01},
          {"params": [p for n, p in named if "bias" in n], "weight_decay": 0.0},
      ]
      optimizer = optim.AdamW(groups, lr=$lr)
  trainable only: {optimizer: "optimizer = optim.AdamW(filter(lambda p: p.requires_grad, $net.parameters()), lr=$lr)"}
  factory:
    optimizer: |
      def make_optimizer(module, kind, rate):
          if kind == "sgd":
              return optim.SGD(module.parameters(), lr=rate)
          return optim.AdamW(module.parameters(), lr=rate)
      optimizer = make_optimizer($net, "adamw", $lr)
  own class:
    optimizer: |
      class Sign(optim.Optimizer):
          def __init__(self, params, lr=0.1):
              super().__init__(params, dict(lr=lr))
          @torch.no_grad()
          def step(self, closure=None):
              if closure:
                  with torch.enable_grad():
                      closure()
              for group in self.param_groups:
                  for p in group["params"]:
                      if p.grad is not None:
                          p.add_(p.grad.sign(), alpha=-group["lr"])
      optimizer = Sign($net.parameters(), lr=$lr)
  group added later:
    optimizer: optimizer = optim.AdamW($net[2].parameters(), lr=$lr)
    epoch_start+: |
      if epoch == 2:
          model[0].zero_grad()
          optimizer.add_param_group({"params": model[0].parameters()})
  two:
    optimizer: |
      optimizer = optim.AdamW($net[2].parameters(), lr=$lr)
      second = optim.AdamW($net[0].parameters(), lr=$lr)
    step_second: "<step_other>\nsecond.zero_grad()"
    step_other: second.step()
    saved+: ', "second": second'

schedule:
  none: {}
  steps by epoch: &each_epoch
    scheduler: scheduler = lr_scheduler.StepLR(optimizer, 2, gamma=0.5)
    epoch_end+: scheduler.step()
    saved+: ', "scheduler": scheduler'
    returned: '[optimizer], [scheduler]'
  cosine by epoch: {<<: *each_epoch, scheduler: "scheduler = lr_scheduler.CosineAnnealingLR(optimizer, $epochs)"}
  rate is read: {<<: *each_epoch, epoch_end+: "scheduler.step()\nprint(scheduler.get_last_lr()[0])"}
  plateau:
    scheduler: scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, patience=1)
    epoch_end+: scheduler.step(1.0)
    saved+: ', "scheduler": scheduler'
  cosine by step: &each_step
    scheduler: scheduler = lr_scheduler.CosineAnnealingLR(optimizer, T_max=$total, eta_min=1e-4)
    step_end+: scheduler.step()
    saved+: ', "scheduler": scheduler'
    returned: '[optimizer], [{"scheduler": scheduler, "interval": "step"}]'
  one cycle: {<<: *each_step, scheduler: "scheduler = lr_scheduler.OneCycleLR(optimizer, $lr, total_steps=$total)"}
  own function:
    <<: *each_step
    scheduler: |
      ramp, length = 2, $total
      def shape(step):
          if step < ramp:
              return (step + 1) / ramp
          return max(0.0, (length - step) / (length - ramp))
      scheduler = lr_scheduler.LambdaLR(optimizer, shape)
  sequential:
    <<: *each_step
    scheduler: |
      rise = lr_scheduler.LinearLR(optimizer, 0.1, total_iters=2)
      fall = lr_scheduler.CosineAnnealingLR(optimizer, $total - 2)
      scheduler = lr_scheduler.SequentialLR(optimizer, [rise, fall], [2])
  milestones: {<<: *each_epoch, scheduler: "scheduler = lr_scheduler.MultiStepLR(optimizer, [3, 4], 0.5)"}
  function of the epoch: {<<: *each_epoch, scheduler: "scheduler = lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.8**epoch)"}
  restarts by fractions:
    scheduler: scheduler = lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 2)
    step_end+: scheduler.step(epoch + (i + 1) / $per_epoch)
    saved+: ', "scheduler": scheduler'
  halved by hand:
    model+: |
      def halve(optimizer):
          for group in optimizer.param_groups:
              group["lr"] *= 0.5
    epoch_end+: "if epoch % 2 == 1:\n    halve(optimizer)"
  function of a count:
    model+: |
      def rate_at(count, ramp=3):
          if count < ramp:
              return $lr * (count + 1) / ramp
          return $lr * (ramp / count) ** 0.5
    setup+: count = 0
    globals+: global count
    before_step+: "for group in optimizer.param_groups:\n    group['lr'] = rate_at(count)"
    step_end+: count += 1
  never stepped: {scheduler: "scheduler = lr_scheduler.ExponentialLR(optimizer, 0.9)"}
  written each epoch:
    epoch_start+: |
      for group in optimizer.param_groups:
          group["lr"] = $lr * 0.7**epoch
  written each step:
    turn_start+: |
      for group in optimizer.param_groups:
          group["lr"] = $lr * (1 - (epoch * $per_epoch + i) / ($epochs * $per_epoch))

loss:
  function: {forward: "loss = F.cross_entropy(model(x), y)"}
  smoothed:
    setup+: criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    forward: "logits = model(x)\nloss = criterion(logits, y)"
  for each example:
    forward: "losses = F.cross_entropy(model(x), y, reduction='none')\nloss = losses.mean()"
  with a penalty:
    forward: "out = model(x)\nloss = F.cross_entropy(out, y, label_smoothing=0.05) + 1e-3 * out.pow(2).mean()"
  regression: {forward: "loss = F.mse_loss(model(x), x[:, :3])"}
  becomes a float: {forward: "loss = F.cross_entropy(model(x), y)", after_backward: "loss = loss.item()"}
  outputs kept:
    setup+: "seen, bank = [], torch.zeros(1, 3)"
    forward: "out = model(x)\nloss = F.cross_entropy(out, y)"
    turn_end+: "seen.append(out.detach().numpy())\nbank[torch.tensor([0])] = out.detach()[:1]"
  running sum:
    setup+: running = 0.0
    globals+: global running
    forward: loss = F.cross_entropy(model(x), y)
    turn_end+: "running += loss.item() * len(x)\nif i % 4 == 3:\n    print(running / 4)\n    running = 0.0"
  under autocast: {forward: "with torch.autocast('cpu', dtype=torch.bfloat16):\n    loss = F.cross_entropy(model(x), y)"}
  parts in a dict:
    model+: |
      def losses_of(net, x, y):
          out = net(x)
          return {"main": F.cross_entropy(out, y), "size": 1e-3 * out.abs().mean()}
    forward: "terms = losses_of(model, x, y)\nloss = sum(terms.values())"
  two backward passes:
    forward: "F.cross_entropy(model(x.flip(0)), y.flip(0)).backward()\nloss = F.cross_entropy(model(x), y)"
  adversarial:
    forward: |
      x = x.clone().requires_grad_(True)
      (slope,) = torch.autograd.grad(F.cross_entropy(model(x), y), x)
      loss = F.cross_entropy(model((x + 0.1 * slope.sign()).detach()), y)

gradients:
  as they are: {}
  cleared first: {zero_first: optimizer.zero_grad(), zero: ""}
  cleared by the model: {zero: model.zero_grad(set_to_none=True)}
  weights clamped: {step_end+: "for p in model.parameters():\n    p.data.clamp_(-0.4, 0.4)"}
  clipped if asked: {config+: CLIP = None, before_step+: "if CLIP:\n    nn.utils.clip_grad_norm_(model.parameters(), CLIP)"}
  clipped: {before_step+: "nn.utils.clip_grad_norm_(model.parameters(), max_norm=5.0)"}
  norm is kept: {before_step+: "norm = nn.utils.clip_grad_norm_(model.parameters(), 2)\nprint(float(norm))"}
  scaled: &scaled
    setup+: scaler = torch.amp.GradScaler("cpu", init_scale=8.0)
    backward: scaler.scale(loss).backward()
    step: scaler.step(optimizer)
    step_other: scaler.step(second)
    zero: "scaler.update()\noptimizer.zero_grad()"

accumulation:
  none: {}
  whole windows: &accumulates
    window: "2"
    zero_first: ""
    stepping: "if (i + 1) % 2 == 0:\n    <update>\n    <clear>"
    clear: model.zero_grad()
    forward+: loss = loss / $window
  named, last batch too:
    <<: *accumulates
    window: WINDOW
    config+: WINDOW = 3
    stepping: "if (i + 1) % WINDOW == 0 or i + 1 == $per_epoch:\n    <update>\n    <clear>"
  flushed after the loop:
    <<: *accumulates
    window: "3"
    stepping: "if i % 3 == 2:\n    <update>\n    <clear>"
    flush: "if i % 3 != 2:\n    <update>\n    <clear>"
  counted across epochs:
    <<: *accumulates
    setup+: pending = 0
    globals+: global pending
    stepping: "pending += 1\nif pending == 2:\n    <update>\n    <clear>\n    pending = 0"
  by continue: {<<: *accumulates, stepping: "if (i + 1) % 2:\n    continue\n<update>\n<clear>"}

turns:
  all: {}
  some skipped: {turn: "if i % 4 == 0:\n    continue\n<work>"}
  every other one: {turn: "if i % 2 == 1:\n    <work>"}
  after a while: {turn: "if epoch >= 2:\n    <work>"}
  cut short: {turn: "if i >= 4:\n    break\n<work>"}
  bad batches skipped: {turn: "if not x.isfinite().all():\n    continue\n<work>"}
  in a try: {turn: "try:\n    <work>\nexcept MemoryError:\n    print('skipped')"}
  bad losses skipped: {after_backward+: "if not torch.as_tensor(loss).isfinite():\n    model.zero_grad()\n    continue"}
  cleared when memory runs out: {turn: "try:\n    <work>\nexcept MemoryError:\n    model.zero_grad()"}
  up to a budget:
    setup+: done = 0
    globals+: global done
    turn: "<work>\ndone += 1\nif done >= 20:\n    break"
    epoch_end+: "if done >= 20:\n    break"

evaluation:
  none: {}
  improves:
    evaluation: |
      model.eval()
      with torch.no_grad():
          val_loss = F.cross_entropy(model(X), Y).item()
      model.train()
  worsens: &worsens
    model+: |
      @torch.no_grad()
      def evaluate(net):
          return F.cross_entropy(net(X), (Y + 1) % 3).item()
    evaluation: val_loss = evaluate(model)
  history is read:
    <<: *worsens
    setup+: history = []
    evaluation: "val_loss = evaluate(model)\nhistory.append(val_loss)\nprint(history[epoch] - history[0])"
  likelihood:
    evaluation: "with torch.no_grad():\n    likelihood = -F.cross_entropy(model(X), Y).item()"

names:
  free: {}
  max: {setup+: max = 0.0}
  min in the loop: {turn_start+: "min, max = x.min(), x.max()"}
  taken: {config+: "warmup_steps = total_steps = lr_factor = progress = math = json = 'mine'", afterwards+: "assert warmup_steps == total_steps == lr_factor == progress == math == json"}

checkpoint:
  none: {}
  saves its weights:
    save: torch.save(model.state_dict(), "checkpoint.pt")
    afterwards+: model.load_state_dict(torch.load("checkpoint.pt"))
  resumes:
    first: start
    resume: |
      parts, start = {$saved}, 0
      if os.path.exists("last.pt"):
          state = torch.load("last.pt")
          for key, part in parts.items():
              part.load_state_dict(state[key])
          start = state["epoch"] + 1
    save: 'torch.save({"epoch": epoch, **{k: p.state_dict() for k, p in parts.items()}}, "last.pt")'
  resumes by name:
    first: start
    resume: |
      start = 0
      if os.path.exists("last.pt"):
          state = torch.load("last.pt")
          model.load_state_dict(state["model"])
          optimizer.load_state_dict(state["optimizer"])
          start = state["epoch"] + 1
    save: 'torch.save({"epoch": epoch, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, "last.pt")'

shape:
  nested loops: {}
  timed: {magic: "%%time"}
  while: {loop: "epoch = $first\nwhile epoch < $epochs:\n    <epoch>\n    epoch += 1"}
  may be interrupted: {loop: "try:\n    for epoch in range($first, $epochs):\n        <epoch>\nexcept KeyboardInterrupt:\n    print('stopped')"}
  counts steps:
    loop: |
      for tick in range($epochs * 8):
          epoch, i = divmod(tick, 8)
          chosen = torch.randint(32, (4,))
          x, y = X[chosen], Y[chosen]
          <turn>
  epoch in a function:
    loop: |
      def train_epoch(model, optimizer, epoch):
          <globals>
          model.train()
          <batches_loop>
          <flush>

      for epoch in range($first, $epochs):
          <epoch_start>
          train_epoch(model, optimizer, epoch)
          <evaluation>
          <epoch_end>
          <save>
  step in a function: &step_function
    loop: |
      def train_step(numbered):
          <globals>
          i, (x, y) = numbered
          <turn>

      for epoch in range($first, $epochs):
          <epoch>
    batches_loop: "for i, batch in enumerate($batches):\n    train_step((i, batch))"
  map: {<<: *step_function, batches_loop: "list(map(train_step, enumerate($batches)))"}
  comprehension: {<<: *step_function, batches_loop: "[train_step(each) for each in enumerate($batches)]"}
  main:
    training: |
      def main(model):
          <globals>
          <preparation>
          <loop>

      if __name__ == "__main__":
          main(model)
  class:
    training: |
      <preparation>
      class Coach:
          def __init__(self, model, optimizer):
              self.model, self.optimizer = model, optimizer
          def fit(self):
              <globals>
              model, optimizer = self.model, self.optimizer
              <loop>
      Coach(model, optimizer).fit()
  two stages: {loop: "for epoch in range($first, 2):\n    <epoch>\nprint('second stage')\nfor epoch in range(2, $epochs):\n    <epoch>"}
  next batch:
    batches_loop: |
      stream = iter($batches)
      for i in range(4):
          x, y = next(stream)
          <turn>
  phases:
    batches_loop: |
      for phase in ("train", "check"):
          for i, (x, y) in enumerate($batches):
              if phase == "train":
                  <turn>
  folds:
    training: |
      for fold in range(2):
          model = nn.Sequential(nn.Linear(5, 6), nn.ReLU(), nn.Linear(6, 3))
          <preparation>
          <loop>

framework:
  torch: {}
  accelerate:
    setup+: |
      from accelerate import Accelerator
      accelerator = Accelerator(cpu=True)
      model, optimizer = accelerator.prepare(model, optimizer)
    backward: accelerator.backward(loss)
  lightning:
    net: self.net
    training: |
      import lightning as L
      class Module(L.LightningModule):
          def __init__(self, net):
              super().__init__()
              self.net = net
          def training_step(self, batch, index):
              return F.cross_entropy(self.net(batch[0]), batch[1])
          def configure_optimizers(self):
              <optimizer>
              <scheduler>
              return $returned
      trainer = L.Trainer(
          $lightning_length,
          accumulate_grad_batches=$window,
          logger=False,
          enable_progress_bar=False,
          enable_model_summary=False,
      )
      trainer.fit(Module(model), loader)
    afterwards: ""
  transformers:
    training: |
      from transformers import Trainer, TrainingArguments
      class Scorer(nn.Module):
          def __init__(self, net):
              super().__init__()
              self.net = net
          def forward(self, x, labels):
              logits = self.net(x)
              return {"loss": F.cross_entropy(logits, labels), "logits": logits}
      args = TrainingArguments(
          "out",
          learning_rate=$lr,
          per_device_train_batch_size=4,
          gradient_accumulation_steps=$window,
          use_cpu=True,
          disable_tqdm=True,
          $trainer_length,
          <trainer_options>
      )
      rows = [{"x": x, "labels": y} for x, y in dataset]
      trainer = Trainer(Scorer(model), args, train_dataset=rows, eval_dataset=rows[:8])
      trainer.train()
    afterwards: ""

# Only under Lightning and transformers.
length:
  epochs: {lightning_length: max_epochs=$epochs, trainer_length: num_train_epochs=$epochs}
  steps: {lightning_length: max_steps=22, trainer_length: max_steps=22}
  part of the data:
    lightning_length: max_epochs=$epochs, limit_train_batches=6
    trainer_length: num_train_epochs=2.5

trainer options:
  none: {}
  constant: {trainer_options: 'lr_scheduler_type="constant",'}
  floor: {trainer_options: "lr_scheduler_type='cosine_with_min_lr',\nlr_scheduler_kwargs={'min_lr': 0.005},"}
  restarts: {trainer_options: "lr_scheduler_type='cosine_with_restarts',\nlr_scheduler_kwargs={'num_cycles': 2},"}
  share of warmup: {trainer_options: "warmup_steps=0.2,\nmax_grad_norm=0.0,"}
