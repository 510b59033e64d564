# Schedules that a notebook works out itself.
lambda-each-epoch:
  refuses: [warmup]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.LambdaLR(optimizer, lr_lambda=lambda epoch: 0.65 ** epoch)
    EACH_BATCH
        scheduler.step()
lambda-warmup-only: |
  WARMUP = 4
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scheduler = optim.lr_scheduler.LambdaLR(optimizer, lambda s: min(1.0, (s + 1) / WARMUP))
  EACH_BATCH
          scheduler.step()
lambda-gives-the-rate-itself:
  peak_follows_warmup: true
  code: |
    def rate(step, model_size, factor, warmup):
        if step == 0:
            step = 1
        return factor * (model_size ** -0.5 * min(step ** -0.5, step * warmup ** -1.5))
    optimizer = optim.Adam(model.parameters(), lr=1.0, betas=(0.9, 0.98), eps=1e-9)
    scheduler = optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate(step, 512, 0.1, 4))
    EACH_BATCH
            scheduler.step()
lambda-through-partial: |
  import math
  from functools import partial
  def factor(step, *, warmup, total, floor=0.0):
      if step < warmup:
          return step / warmup
      return floor + (1 - floor) * 0.5 * (1 + math.cos(math.pi * (step - warmup) / (total - warmup)))
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scheduler = optim.lr_scheduler.LambdaLR(optimizer, partial(factor, warmup=3, total=100))
  EACH_BATCH
          scheduler.step()
warmup-also-ramps-something-else:
  kept: [weights]
  code: |
    import math
    WARMUP, TOTAL = 3, 100
    def factor(step):
        if step < WARMUP:
            return step / WARMUP
        return 0.5 * (1 + math.cos(math.pi * (step - WARMUP) / (TOTAL - WARMUP)))
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.LambdaLR(optimizer, factor)
    weights = []
    for step in range(30):
        kl_weight = min(1, step / WARMUP) + step / TOTAL
        weights.append(kl_weight)
        optimizer.zero_grad()
        (kl_weight * 0 + F.cross_entropy(model(X), Y) * (1 + kl_weight)).backward()
        optimizer.step()
        scheduler.step()
cosine-times-ramp:
  peak_follows_warmup: true
  code: |
    import numpy as np
    class CosineWarmup(optim.lr_scheduler._LRScheduler):
        def __init__(self, optimizer, warmup, max_iters):
            self.warmup = warmup
            self.max_iters = max_iters
            super().__init__(optimizer)
        def get_lr(self):
            factor = 0.5 * (1 + np.cos(np.pi * self.last_epoch / self.max_iters))
            if self.last_epoch <= self.warmup:
                factor *= self.last_epoch / self.warmup
            return [base * factor for base in self.base_lrs]
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = CosineWarmup(optimizer, warmup=2, max_iters=300)
    EACH_BATCH
            scheduler.step()
noam-wrapper:
  peak_follows_warmup: true
  code: |
    class NoamOpt:
        def __init__(self, size, factor, warmup, optimizer):
            self.optimizer, self.size, self.factor, self.warmup = optimizer, size, factor, warmup
            self._step = 0
        def step(self):
            self._step += 1
            rate = self.factor * self.size ** -0.5 * min(self._step ** -0.5, self._step * self.warmup ** -1.5)
            for group in self.optimizer.param_groups:
                group["lr"] = rate
            self.optimizer.step()
        def zero_grad(self):
            self.optimizer.zero_grad()
    optimizer = NoamOpt(512, 0.1, 4, optim.Adam(model.parameters(), lr=0, eps=1e-9))
    EACH_BATCH
plain-scheduler-class:
  patched_twice: true
  code: |
    import math
    class WarmupCosine:
        def __init__(self, optimizer, warmup, total, peak, floor=1e-6):
            self.optimizer, self.warmup, self.total = optimizer, warmup, total
            self.peak, self.floor, self.count = peak, floor, 0
        def step(self):
            self.count += 1
            if self.count <= self.warmup:
                lr = self.peak * self.count / self.warmup
            else:
                progress = (self.count - self.warmup) / (self.total - self.warmup)
                lr = self.floor + (self.peak - self.floor) * (1 + math.cos(math.pi * progress)) / 2
            for group in self.optimizer.param_groups:
                group["lr"] = lr
            return lr
    optimizer = optim.AdamW(model.parameters())
    schedule = WarmupCosine(optimizer, 3, 50, 5e-4)
    for epoch in range(3):
        for x, y in loader:
            lr = schedule.step()
            UPDATE
        print(lr)
adjust-each-epoch:
  refuses: [warmup]
  code: |
    base_lr = 0.01
    def adjust_learning_rate(optimizer, epoch):
        """Divide the rate by ten every two epochs."""
        lr = base_lr * 0.1 ** (epoch // 2)
        for param_group in optimizer.param_groups:
            param_group["lr"] = lr
    optimizer = optim.SGD(model.parameters(), base_lr, momentum=0.9)
    for epoch in range(3):
        adjust_learning_rate(optimizer, epoch)
        for x, y in loader:
            UPDATE
multiplied-in-place: |
  optimizer = optim.SGD(model.parameters(), 0.01)
  EACH_BATCH
      for group in optimizer.param_groups:
          group["lr"] *= 0.5
current-rate-divided:
  refuses: [warmup]
  code: |
    def update_lr(optimizer, lr):
        for param_group in optimizer.param_groups:
            param_group["lr"] = lr
    learning_rate = 0.001
    optimizer = optim.Adam(model.parameters(), lr=learning_rate)
    curr_lr = learning_rate
    EACH_BATCH
        if (epoch + 1) % 2 == 0:
            curr_lr /= 3
            update_lr(optimizer, curr_lr)
literal-at-an-epoch:
  refuses: [warmup]
  only: [fix-stuck-loss, clip-grad-norm, cosine-decay, warmup, inspect]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(3):
        if epoch == 2:
            optimizer.param_groups[0]["lr"] = 1e-5
        for x, y in loader:
            UPDATE
overwritten-before-the-loop: |
  optimizer = optim.Adam(model.parameters(), lr=1e-1)
  # %%
  for g in optimizer.param_groups:
      g["lr"] = 1e-3
  # %%
  EACH_BATCH
overwritten-with-update: |
  optimizer = optim.Adam(model.parameters(), lr=1e-1)
  for step in range(30):
      x, y = X, Y
      for g in optimizer.param_groups:
          g.update(lr=1e-3 * (1 - step / 30))
      UPDATE
warmup-by-hand-only: |
  LR, WARMUP = 1e-3, 4
  optimizer = optim.Adam(model.parameters(), lr=LR)
  step = 0
  for epoch in range(3):
      for x, y in loader:
          step += 1
          if step <= WARMUP:
              for g in optimizer.param_groups:
                  g["lr"] = LR * step / WARMUP
          UPDATE
warmup-by-hand-then-a-scheduler: |
  LR, WARMUP = 1e-3, 4
  optimizer = optim.Adam(model.parameters(), lr=LR)
  scheduler = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
  step = 0
  for epoch in range(3):
      for x, y in loader:
          if step < WARMUP:
              for g in optimizer.param_groups:
                  g["lr"] = LR * (step + 1) / WARMUP
          UPDATE
          step += 1
      scheduler.step()
floor-follows-the-peak:
  patched_twice: true
  code: |
    import math
    max_lr = 6e-4
    min_lr = max_lr * 0.1
    warmup_steps = 10
    max_steps = 30
    def get_lr(it):
        if it < warmup_steps:
            return max_lr * (it + 1) / warmup_steps
        if it > max_steps:
            return min_lr
        decay_ratio = (it - warmup_steps) / (max_steps - warmup_steps)
        assert 0 <= decay_ratio <= 1
        return min_lr + 0.5 * (1.0 + math.cos(math.pi * decay_ratio)) * (max_lr - min_lr)
    optimizer = optim.AdamW(model.parameters(), lr=3e-4)
    for step in range(max_steps):
        optimizer.zero_grad()
        F.cross_entropy(model(X), Y).backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        lr = get_lr(step)
        for param_group in optimizer.param_groups:
            param_group["lr"] = lr
        optimizer.step()
        print(f"{step} {lr:.2e} {norm:.2f}")
decay-switched-off: |
  import math
  learning_rate, decay_lr, warmup_iters, lr_decay_iters, min_lr = 1e-3, False, 4, 500, 1e-4
  def get_lr(it):
      if it < warmup_iters:
          return learning_rate * it / warmup_iters
      ratio = (it - warmup_iters) / (lr_decay_iters - warmup_iters)
      return min_lr + 0.5 * (1.0 + math.cos(math.pi * ratio)) * (learning_rate - min_lr)
  optimizer = optim.AdamW(model.parameters(), lr=learning_rate)
  x, y = X, Y
  for it in range(30):
      lr = get_lr(it) if decay_lr else learning_rate
      for param_group in optimizer.param_groups:
          param_group["lr"] = lr
      UPDATE
inline-from-an-initial-rate:
  patched_twice: true
  code: |
    import math
    def train(optimizer, n_epochs, warmup_steps, initial_lr=3e-5, min_lr=1e-6):
        global_step, track_lrs = -1, []
        peak_lr = optimizer.param_groups[0]["lr"]
        total = len(loader) * n_epochs
        increment = (peak_lr - initial_lr) / warmup_steps
        for epoch in range(n_epochs):
            for x, y in loader:
                global_step += 1
                if global_step < warmup_steps:
                    lr = initial_lr + global_step * increment
                else:
                    progress = (global_step - warmup_steps) / (total - warmup_steps)
                    lr = min_lr + (peak_lr - min_lr) * 0.5 * (1 + math.cos(math.pi * progress))
                for param_group in optimizer.param_groups:
                    param_group["lr"] = lr
                track_lrs.append(lr)
                UPDATE
        return track_lrs
    rates = train(optim.AdamW(model.parameters(), lr=1e-3), 3, warmup_steps=4)
multiplier-for-each-group: |
  optimizer = optim.AdamW([{"params": model[0].parameters(), "lr": 1e-4}, {"params": model[1].parameters(), "lr": 1e-3}])
  for group in optimizer.param_groups:
      group["initial_lr"] = group["lr"]
  x, y, steps = X, Y, 30
  for step in range(steps):
      for group in optimizer.param_groups:
          group["lr"] = group["initial_lr"] * min(1.0, 2 * (1 - step / steps))
      UPDATE
scale-for-each-group:
  refuses: [fix-stuck-loss, cosine-decay]
  code: |
    base = 1e-3
    optimizer = optim.AdamW([{"params": model[0].parameters(), "lr_scale": 0.1}, {"params": model[1].parameters(), "lr_scale": 1.0}], lr=base)
    x, y = X, Y
    for step in range(30):
        lr = base * (1 - step / 30)
        for group in optimizer.param_groups:
            group["lr"] = lr * group["lr_scale"]
        UPDATE
table-of-rates:
  refuses: [set-lr, warmup, cosine-decay]
  unknown: [lr, warmup_steps, schedule]
  code: |
    import numpy as np
    rates = np.concatenate([np.linspace(0, 1e-3, 5), np.linspace(1e-3, 0, 26)[1:]])
    optimizer = optim.AdamW(model.parameters(), lr=0.5)
    for epoch in range(3):
        for i, (x, y) in enumerate(loader):
            optimizer.param_groups[0]["lr"] = rates[epoch * len(loader) + i]
            UPDATE
step-from-epoch-and-batch:
  refuses: [warmup]
  code: |
    import math
    def get_lr(step, total, lr):
        return lr / 10 + 0.45 * lr * (1 + math.cos(math.pi * step / total))
    optimizer = optim.AdamW(model.parameters(), lr=5e-4)
    def train_epoch(epoch):
        for step, (x, y) in enumerate(loader):
            lr = get_lr(epoch * len(loader) + step, 6 * len(loader), 5e-4)
            for group in optimizer.param_groups:
                group["lr"] = lr
            F.cross_entropy(model(x), y).backward()
            if (step + 1) % 2 == 0:
                optimizer.step()
                optimizer.zero_grad()
    for epoch in range(6):
        train_epoch(epoch)
new-optimizer-each-epoch:
  only: [clip-grad-norm, label-smoothing]
  code: |
    for epoch in range(3):
        optimizer = optim.SGD(model.parameters(), lr=0.01 * 0.5 ** epoch)
        for x, y in loader:
            UPDATE
