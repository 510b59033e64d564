# A schedule of the right shape is already there, and its clock, length or floor is wrong.
not-stepped-at-the-flush:
  only: &fix [fix-stuck-loss]
  code: |
    from transformers import get_cosine_schedule_with_warmup
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = get_cosine_schedule_with_warmup(optimizer, 2, 10 * (len(loader) // 4))
    for epoch in range(10):
        for i, (x, y) in enumerate(loader):
            F.cross_entropy(model(x), y).backward()
            if (i + 1) % 4 == 0:
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        optimizer.step()
        optimizer.zero_grad()
stepped-twice:
  only: *fix
  code: |
    from transformers import get_cosine_schedule_with_warmup
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = get_cosine_schedule_with_warmup(optimizer, 2, 30)
    EACH_BATCH
            scheduler.step()
        scheduler.step()
stepped-only-when-logging:
  only: *fix
  code: |
    from transformers import get_cosine_schedule_with_warmup
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = get_cosine_schedule_with_warmup(optimizer, 2, 30)
    x, y = X, Y
    for step in range(30):
        UPDATE
        if step % 5 == 0:
            scheduler.step()
rebuilt-each-epoch:
  only: *fix
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(3):
        scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, len(loader))
        for x, y in loader:
            UPDATE
            scheduler.step()
clock-is-the-batch-index:
  only: *fix
  code: |
    import math
    PEAK, WARM, TOTAL, LOW = 1e-3, 3, 30, 1e-4
    def get_lr(it):
        if it < WARM:
            return PEAK * (it + 1) / WARM
        return LOW + (PEAK - LOW) * (1 + math.cos(math.pi * (it - WARM) / (TOTAL - WARM))) / 2
    optimizer = optim.Adam(model.parameters())
    for epoch in range(3):
        for i, (x, y) in enumerate(loader):
            for group in optimizer.param_groups:
                group["lr"] = get_lr(i)
            UPDATE
clock-counts-micro-batches:
  only: *fix
  code: |
    import math
    PEAK, WARM, TOTAL, LOW = 1e-3, 3, 60, 1e-4
    def get_lr(it):
        if it < WARM:
            return PEAK * (it + 1) / WARM
        return LOW + (PEAK - LOW) * (1 + math.cos(math.pi * (it - WARM) / (TOTAL - WARM))) / 2
    optimizer = optim.Adam(model.parameters())
    for it in range(TOTAL):
        F.cross_entropy(model(X), Y).backward()
        if (it + 1) % 2 == 0:
            for group in optimizer.param_groups:
                group["lr"] = get_lr(it)
            optimizer.step()
            optimizer.zero_grad()
rate-written-after-the-step:
  only: *fix
  code: |
    import math
    PEAK, WARM, TOTAL = 1e-3, 3, 30
    def get_lr(it):
        if it < WARM:
            return PEAK * it / WARM
        return PEAK * (0.1 + 0.45 * (1 + math.cos(math.pi * (it - WARM) / (TOTAL - WARM))))
    optimizer = optim.Adam(model.parameters(), lr=PEAK)
    x, y = X, Y
    for it in range(TOTAL):
        UPDATE
        for group in optimizer.param_groups:
            group["lr"] = get_lr(it + 1)
written-to-the-first-group-only:
  refuses: [fix-stuck-loss]
  only: *fix
  code: |
    import math
    def get_lr(it, peak=1e-3, warm=3, total=30, low=1e-4):
        if it < warm:
            return peak * (it + 1) / warm
        return low + (peak - low) * (1 + math.cos(math.pi * (it - warm) / (total - warm))) / 2
    optimizer = optim.Adam([{"params": model[0].parameters()}, {"params": model[1].parameters()}], lr=1e-3)
    x, y = X, Y
    for it in range(30):
        optimizer.param_groups[0]["lr"] = get_lr(it)
        UPDATE
length-is-also-the-loops-bound:
  only: *fix
  code: |
    import math
    cfg = {"iters": 30, "warmup_frac": 0.1}
    def factor(step):
        warm = int(cfg["warmup_frac"] * cfg["iters"])
        if step < warm:
            return (step + 1) / warm
        return 0.5 * (1 + math.cos(math.pi * (step - warm) / (cfg["iters"] - warm)))
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.LambdaLR(optimizer, factor)
    x, y = X, Y
    for step in range(cfg["iters"]):
        UPDATE
        scheduler.step()
length-forgets-the-accumulation: |
  import math
  EPOCHS, ACCUM, WARM = 6, 2, 2
  total_steps = EPOCHS * len(loader)
  def factor(step):
      if step < WARM:
          return step / WARM
      return 0.1 + 0.45 * (1 + math.cos(math.pi * (step - WARM) / (total_steps - WARM)))
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scheduler = optim.lr_scheduler.LambdaLR(optimizer, factor)
  for epoch in range(EPOCHS):
      for i, (x, y) in enumerate(loader):
          F.cross_entropy(model(x), y).backward()
          if (i + 1) % ACCUM == 0:
              optimizer.step()
              scheduler.step()
              optimizer.zero_grad()
length-forgets-the-accumulation-and-the-data-is-unseen:
  only: *fix
  code: |
    from transformers import get_cosine_with_min_lr_schedule_with_warmup as cosine
    loader = DataLoader(torch.nn.Identity()(dataset), 4)
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = cosine(optimizer, 2, 6 * len(loader), min_lr_rate=0.1)
    for epoch in range(6):
        for i, (x, y) in enumerate(loader):
            F.cross_entropy(model(x), y).backward()
            if (i + 1) % 2 == 0:
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
length-comes-from-another-loader:
  only: *fix
  code: |
    import math
    loader = DataLoader(torch.nn.Identity()(dataset), 4)
    held_out = DataLoader(torch.nn.Identity()(TensorDataset(X[:16], Y[:16])), 4)
    total, warm, floor = 3 * len(held_out), 2, 0.1
    def factor(step):
        if step < warm:
            return step / warm
        return floor + (1 - floor) * (1 + math.cos(math.pi * (step - warm) / (total - warm))) / 2
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.LambdaLR(optimizer, factor)
    EACH_BATCH
            scheduler.step()
cosine-ignores-the-warmup: |
  import math
  WARM, TOTAL, FLOOR = 2, 30, 0.1
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scheduler = optim.lr_scheduler.LambdaLR(
      optimizer,
      lambda s: min((s + 1) / WARM, FLOOR + (1 - FLOOR) * (1 + math.cos(math.pi * s / TOTAL)) / 2),
  )
  EACH_BATCH
          scheduler.step()
milestone-and-ramp-written-apart: |
  from torch.optim import lr_scheduler as sched
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scheduler = sched.SequentialLR(
      optimizer,
      [sched.LinearLR(optimizer, 0.1, 1.0, 3), sched.CosineAnnealingLR(optimizer, 27, eta_min=1e-5)],
      [3],
  )
  EACH_BATCH
          scheduler.step()
floor-is-also-the-weight-decay: |
  from torch.optim import lr_scheduler as sched
  small, warm = 1e-5, 3
  optimizer = optim.Adam(model.parameters(), lr=1e-3, weight_decay=small)
  phases = [sched.LinearLR(optimizer, 0.01, total_iters=warm), sched.CosineAnnealingLR(optimizer, 30 - warm, small)]
  scheduler = sched.SequentialLR(optimizer, phases, [warm])
  EACH_BATCH
          scheduler.step()
one-floor-for-unequal-groups: |
  from torch.optim import lr_scheduler as sched
  warm = 3
  optimizer = optim.Adam([{"params": model[0].parameters(), "lr": 2e-4}, {"params": model[1].parameters()}], lr=1e-3)
  phases = [sched.LinearLR(optimizer, 0.01, total_iters=warm), sched.CosineAnnealingLR(optimizer, 30 - warm, 1e-5)]
  scheduler = sched.SequentialLR(optimizer, phases, [warm])
  EACH_BATCH
          scheduler.step()
ramp-starts-halfway-up:
  only: *fix
  code: |
    from torch.optim import lr_scheduler as sched
    warm = 3
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    phases = [sched.LinearLR(optimizer, 0.5, total_iters=warm), sched.CosineAnnealingLR(optimizer, 30 - warm, 1e-4)]
    scheduler = sched.SequentialLR(optimizer, phases, [warm])
    EACH_BATCH
            scheduler.step()
warmup-also-delays-the-average:
  kept: [averaged]
  code: |
    from transformers import get_cosine_schedule_with_warmup
    warmup, averaged = 2, 0
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = get_cosine_schedule_with_warmup(optimizer, warmup, 30)
    x, y = X, Y
    for step in range(warmup + 28):
        UPDATE
        scheduler.step()
        if step > warmup:
            averaged += 1
