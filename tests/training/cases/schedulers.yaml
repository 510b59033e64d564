# Schedules made of torch's and transformers' schedulers.
step-lr-each-epoch: |
  optimizer = optim.SGD(model.parameters(), lr=1e-3)
  scheduler = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
  EACH_BATCH
      scheduler.step()
      print(scheduler.get_last_lr())
stepped-at-the-top-of-the-epoch: |
  optimizer = optim.SGD(model.parameters(), lr=1e-3)
  scheduler = optim.lr_scheduler.MultiStepLR(optimizer, milestones=[2, 3])
  for epoch in range(3):
      scheduler.step()
      for x, y in loader:
          UPDATE
exponential-each-batch: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scheduler = optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.99)
  EACH_BATCH
          scheduler.step()
cosine-each-epoch: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=3)
  EACH_BATCH
      scheduler.step()
cosine-each-batch-too-short: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=25, eta_min=1e-5)
  EACH_BATCH
          scheduler.step()
cosine-with-groups: |
  optimizer = optim.Adam([{"params": model[0].parameters(), "lr": 1e-4}, {"params": model[1].parameters()}], lr=1e-3)
  scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=3 * len(loader))
  EACH_BATCH
          scheduler.step()
warm-restarts-by-fraction:
  refuses: [warmup]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, T_0=2)
    for epoch in range(3):
        for i, (x, y) in enumerate(loader):
            UPDATE
            scheduler.step(epoch + i / len(loader))
plateau:
  reads: {schedule: plateau}
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.ReduceLROnPlateau(optimizer, "min", patience=0)
    EACH_BATCH
        val_loss = float(epoch)
        scheduler.step(val_loss)
        print(optimizer.param_groups[0]["lr"])
plateau-state-is-read:
  refuses: [fix-stuck-loss, cosine-decay]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.ReduceLROnPlateau(optimizer, "min", patience=0)
    EACH_BATCH
        scheduler.step(float(epoch))
        print(scheduler.best)
plateau-on-a-call-with-effects:
  kept: [history]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
    history = []
    def validate():
        history.append(len(history))
        return history[-1]
    EACH_BATCH
        scheduler.step(validate())
one-cycle:
  patched_twice: true
  code: |
    def fit_one_cycle(epochs, max_lr, model, loader, weight_decay=0, opt_func=torch.optim.SGD):
        optimizer = opt_func(model.parameters(), max_lr, weight_decay=weight_decay)
        sched = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr, epochs=epochs, steps_per_epoch=len(loader))
        for epoch in range(epochs):
            for x, y in loader:
                UPDATE
                sched.step()
    # %%
    epochs, max_lr, opt_func = 3, 0.01, torch.optim.Adam
    # %%
    %%time
    fit_one_cycle(epochs, max_lr, model, loader, weight_decay=1e-4, opt_func=opt_func)
one-cycle-with-its-own-peak: |
  optimizer = optim.AdamW(model.parameters(), lr=1e-4)
  scheduler = optim.lr_scheduler.OneCycleLR(optimizer, max_lr=1e-2, total_steps=30, pct_start=0.1)
  EACH_BATCH
          scheduler.step()
one-cycle-peak-is-a-multiple: |
  LR = 1e-3
  optimizer = optim.AdamW(model.parameters(), lr=LR)
  scheduler = optim.lr_scheduler.OneCycleLR(optimizer, max_lr=LR * 10, total_steps=30)
  EACH_BATCH
          scheduler.step()
one-cycle-peak-for-each-group: |
  optimizer = optim.AdamW([{"params": model[0].parameters()}, {"params": model[1].parameters()}])
  scheduler = optim.lr_scheduler.OneCycleLR(optimizer, max_lr=[2e-3, 1e-2], total_steps=30)
  EACH_BATCH
          scheduler.step()
cyclic:
  only: [fix-stuck-loss, set-lr, clip-grad-norm]
  code: |
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    scheduler = optim.lr_scheduler.CyclicLR(optimizer, base_lr=1e-5, max_lr=1e-3, step_size_up=5)
    EACH_BATCH
            scheduler.step()
sequential:
  patched_twice: true
  code: |
    from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    warm, total = 4, 3 * len(loader)
    warmup = LinearLR(optimizer, start_factor=0.01, total_iters=warm)
    decay = CosineAnnealingLR(optimizer, T_max=total - warm)
    scheduler = SequentialLR(optimizer, [warmup, decay], milestones=[warm])
    EACH_BATCH
            scheduler.step()
sequential-each-epoch:
  refuses: [warmup]
  unknown: [warmup_steps]
  code: |
    from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    scheduler = SequentialLR(
        optimizer,
        schedulers=[LinearLR(optimizer, 0.1, total_iters=1), CosineAnnealingLR(optimizer, 3)],
        milestones=[1],
    )
    for epoch in range(4):
        for x, y in loader:
            UPDATE
        scheduler.step()
two-schedulers-by-a-test:
  refuses: [warmup, cosine-decay]
  unknown: [warmup_steps]
  code: |
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    warm = optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=4)
    decay = optim.lr_scheduler.CosineAnnealingLR(optimizer, 26)
    step = 0
    EACH_BATCH
            if step < 4:
                warm.step()
            else:
                decay.step()
            step += 1
never-stepped: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scheduler = optim.lr_scheduler.StepLR(optimizer, 1)
  EACH_BATCH
never-stepped-and-holding-the-rate-down:
  refuses: [set-lr]
  only: [fix-stuck-loss, set-lr]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=4)
    EACH_BATCH
stepped-on-every-micro-batch:
  refuses: [warmup, cosine-decay]
  unknown: [warmup_steps]
  only: [fix-stuck-loss, warmup, cosine-decay, inspect]
  code: |
    from transformers import get_cosine_schedule_with_warmup
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = get_cosine_schedule_with_warmup(optimizer, 7, 60)
    for epoch in range(6):
        for i, (x, y) in enumerate(loader):
            F.cross_entropy(model(x), y).backward()
            if (i + 1) % 2 == 0:
                optimizer.step()
                optimizer.zero_grad()
            scheduler.step()
batch-schedule-stepped-each-epoch:
  only: [fix-stuck-loss]
  code: |
    from transformers import get_cosine_schedule_with_warmup
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = get_cosine_schedule_with_warmup(optimizer, 2, 3 * len(loader))
    EACH_BATCH
        scheduler.step()
transformers-linear:
  patched_twice: true
  code: |
    from transformers import get_linear_schedule_with_warmup
    optimizer = optim.AdamW(model.parameters(), lr=2e-5, eps=1e-8)
    total_steps = len(loader) * 3
    scheduler = get_linear_schedule_with_warmup(optimizer,
                                                num_warmup_steps = 0,  # as in run_glue.py
                                                num_training_steps = total_steps)
    EACH_BATCH
            scheduler.step()
transformers-by-name: |
  from transformers import get_scheduler
  optimizer = optim.AdamW(model.parameters(), lr=5e-5)
  num_training_steps = 3 * len(loader)
  lr_scheduler = get_scheduler("linear", optimizer=optimizer, num_warmup_steps=3, num_training_steps=num_training_steps)
  EACH_BATCH
          lr_scheduler.step()
transformers-cosine-with-cycles: |
  import transformers
  optimizer = optim.AdamW(model.parameters(), lr=5e-5)
  scheduler = transformers.get_cosine_schedule_with_warmup(optimizer, 3, 30, num_cycles=0.4)
  EACH_BATCH
          scheduler.step()
optional-scheduler-left-out: |
  def train_epoch(model, loader, optimizer, scheduler=None):
      for x, y in loader:
          UPDATE
          if scheduler is not None:
              scheduler.step()
  # %%
  opt = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(3):
      train_epoch(model, loader, opt)
scheduler-is-none: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scheduler = None
  EACH_BATCH
      if scheduler:
          scheduler.step()
batch-or-epoch-by-a-flag: |
  class CFG:
      scheduler = "step"
      batch_scheduler = False
  def fetch_scheduler(optimizer):
      if CFG.scheduler == "cosine":
          return optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=500)
      if CFG.scheduler == "step":
          return optim.lr_scheduler.StepLR(optimizer, 1)
      return None
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scheduler = fetch_scheduler(optimizer)
  EACH_BATCH
          if CFG.batch_scheduler:
              scheduler.step()
      if not CFG.batch_scheduler:
          scheduler.step()
picked-with-getattr: |
  config = {"optimizer": "AdamW", "optimizer_args": {"lr": 1e-3, "weight_decay": 1e-3},
            "scheduler": "StepLR", "scheduler_args": {"step_size": 1, "gamma": 0.5}}
  optimizer = getattr(optim, config["optimizer"])(model.parameters(), **config["optimizer_args"])
  scheduler = getattr(optim.lr_scheduler, config["scheduler"])(optimizer, **config["scheduler_args"])
  EACH_BATCH
      scheduler.step()
picked-from-a-table-of-objects: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  schedulers = {
      "step": optim.lr_scheduler.StepLR(optimizer, 1),
      "cosine": optim.lr_scheduler.CosineAnnealingLR(optimizer, 3),
  }
  scheduler = schedulers["step"]
  EACH_BATCH
      scheduler.step()
returned-with-the-optimizer: |
  def build(model, lr=1e-3):
      optimizer = optim.Adam(model.parameters(), lr=lr)
      return optimizer, optim.lr_scheduler.StepLR(optimizer, 1)
  optimizer, scheduler = build(model)
  EACH_BATCH
      scheduler.step()
      torch.save({"scheduler": scheduler.state_dict()}, "last.pt")
name-taken-by-a-noise-scheduler:
  kept: [scheduler.total, total_steps, warmup_steps, lr_factor]
  code: |
    class Noise:
        total = 0
        def step(self):
            self.total += 1
    scheduler = Noise()
    total_steps, warmup_steps, lr_factor = 1000, 77, 0.5
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    EACH_BATCH
            scheduler.step()
names-taken-later:
  kept: [total_steps]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    # %%
    total_steps = 0
    EACH_BATCH
            total_steps += 1
length-variable-is-reused: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  n = 3
  for epoch in range(n):
      for n, (x, y) in enumerate(loader):
          UPDATE
