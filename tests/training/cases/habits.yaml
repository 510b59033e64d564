# Whole notebooks, with the habits of competitions, courses and small language models together.
competition:
  patched_twice: true
  kept: [CFG.min_lr > 0, CFG.weight_decay]
  code: |
    from transformers import get_cosine_schedule_with_warmup, get_linear_schedule_with_warmup
    class CFG:
        apex = True
        scheduler = "cosine"
        batch_scheduler = True
        num_cycles, num_warmup_steps, epochs = 0.5, 0, 6
        encoder_lr = 2e-5
        decoder_lr = 2e-4
        min_lr, weight_decay, batch_size = 1e-6, 0.01, 4
        gradient_accumulation_steps = 2
        max_grad_norm = 1000
    def train_fn(loader, model, criterion, optimizer, scheduler):
        scaler = torch.amp.GradScaler("cpu", enabled=CFG.apex)
        for step, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            if CFG.gradient_accumulation_steps > 1:
                loss = loss / CFG.gradient_accumulation_steps
            scaler.scale(loss).backward()
            grad_norm = torch.nn.utils.clip_grad_norm_(model.parameters(), CFG.max_grad_norm)
            if (step + 1) % CFG.gradient_accumulation_steps == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
                if CFG.batch_scheduler:
                    scheduler.step()
            if step % 100 == 0:
                print("{:.4f} {:.8f}".format(grad_norm, scheduler.get_lr()[0]))
    # %%
    def train_loop(rows):
        train_loader = DataLoader(rows, batch_size=CFG.batch_size, drop_last=True)
        def get_optimizer_params(model, encoder_lr, decoder_lr, weight_decay=0.0):
            return [
                {"params": model[0].parameters(), "lr": encoder_lr, "weight_decay": weight_decay},
                {"params": model[1].parameters(), "lr": decoder_lr, "weight_decay": 0.0},
            ]
        groups = get_optimizer_params(model, CFG.encoder_lr, CFG.decoder_lr, CFG.weight_decay)
        optimizer = optim.AdamW(groups, lr=CFG.encoder_lr)
        def get_scheduler(cfg, optimizer, num_train_steps):
            if cfg.scheduler == "linear":
                scheduler = get_linear_schedule_with_warmup(optimizer, cfg.num_warmup_steps, num_train_steps)
            elif cfg.scheduler == "cosine":
                scheduler = get_cosine_schedule_with_warmup(
                    optimizer, cfg.num_warmup_steps, num_train_steps, num_cycles=cfg.num_cycles
                )
            return scheduler
        scheduler = get_scheduler(CFG, optimizer, int(len(rows) / CFG.batch_size * CFG.epochs))
        for epoch in range(CFG.epochs):
            train_fn(train_loader, model, nn.CrossEntropyLoss(), optimizer, scheduler)
    train_loop(dataset)
  reads: {max_grad_norm: 1000}
scheduler-steps-only-if-the-scaler-did: |
  optimizer = optim.AdamW(model.parameters(), lr=1e-3)
  scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
  scaler = torch.amp.GradScaler("cpu")
  for step in range(30):
      optimizer.zero_grad()
      scaler.scale(F.cross_entropy(model(X), Y)).backward()
      scale = scaler.get_scale()
      scaler.step(optimizer)
      scaler.update()
      if scaler.get_scale() >= scale:
          scheduler.step()
evaluates-once-more-than-it-trains: |
  optimizer = optim.AdamW(model.parameters(), lr=1e-3)
  x, y, num_iterations = X, Y, 30
  for step in range(num_iterations + 1):
      last_step = step == num_iterations
      if last_step:
          break
      UPDATE
steps-from-a-token-budget:
  refuses: [fix-stuck-loss]
  unknown: [total_steps]
  code: |
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    budget, seen = 720, 0
    while seen < budget:
        x, y = X[:4], Y[:4]
        UPDATE
        seen += 4 * 6
counts-down:
  refuses: [fix-stuck-loss]
  unknown: [total_steps]
  code: |
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    x, y, left = X, Y, 30
    while left > 0:
        UPDATE
        left -= 1
state-in-a-dict: |
  state = {"step": 0, "model": model, "optimizer": optim.AdamW(model.parameters(), lr=1e-3)}
  def update(state, x, y):
      state["optimizer"].zero_grad()
      F.cross_entropy(state["model"](x), y).backward()
      state["optimizer"].step()
      state["step"] += 1
  while state["step"] < 30:
      update(state, X, Y)
short-last-batch-is-skipped:
  slack: 4
  code: |
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    for epoch in range(4):
        for x, y in DataLoader(dataset, 6):
            if len(x) < 6:
                continue
            UPDATE
every-other-batch-is-skipped: |
  optimizer = optim.AdamW(model.parameters(), lr=1e-3)
  for epoch in range(6):
      for i, (x, y) in enumerate(loader):
          if i % 2:
              continue
          UPDATE
truncated-through-time: |
  bptt = 4
  def train():
      for batch, i in enumerate(range(0, X.size(0) - 1, bptt)):
          optimizer.zero_grad()
          F.cross_entropy(model(X[i:i + bptt]), Y[i:i + bptt]).backward()
          torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
          optimizer.step()
          lr = scheduler.get_last_lr()[0]
  lr = 0.05
  optimizer = optim.SGD(model.parameters(), lr=lr)
  scheduler = optim.lr_scheduler.StepLR(optimizer, 1.0, gamma=0.95)
  try:
      for epoch in range(1, 4):
          train()
          scheduler.step()
  except KeyboardInterrupt:
      print("stopped")
sampler-sets-the-length:
  unknown: [total_steps]
  code: |
    sampler = torch.utils.data.WeightedRandomSampler(torch.ones(40), 24)
    loader = DataLoader(dataset, batch_size=2, sampler=sampler)
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    EACH_BATCH
split-and-wrapped-loader:
  unknown: [total_steps]
  code: |
    class OnDevice:
        def __init__(self, batches):
            self.batches = batches
        def __iter__(self):
            for batch in self.batches:
                yield batch
        def __len__(self):
            return len(self.batches)
    train_part, _ = torch.utils.data.random_split(dataset, [32, 8])
    loader = OnDevice(DataLoader(train_part, 4))
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    EACH_BATCH
loaders-zipped: |
  unlabelled = DataLoader(dataset, 8)
  optimizer = optim.AdamW(model.parameters(), lr=1e-3)
  for epoch in range(6):
      for (x, y), _ in zip(loader, unlabelled):
          UPDATE
batches-grow-each-epoch:
  refuses: [fix-stuck-loss]
  unknown: [total_steps]
  code: |
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    loader = DataLoader(dataset, 2)
    for epoch in range(3):
        for x, y in loader:
            UPDATE
        loader = DataLoader(dataset, 8)
backbone-thaws:
  only: [fix-stuck-loss]
  code: |
    model[0].requires_grad_(False)
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    for epoch in range(3):
        if epoch == 1:
            model[0].requires_grad_(True)
        for x, y in loader:
            UPDATE
loss-has-parameters-too:
  code: |
    temperature = nn.Parameter(torch.ones(()))
    optimizer = optim.AdamW([*model.parameters(), temperature], lr=1e-3)
    for step in range(30):
        optimizer.zero_grad()
        F.cross_entropy(model(X) / temperature, Y).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
  reads: {max_grad_norm: 1.0}
remainder-as-a-condition:
  refuses: [fix-stuck-loss]
  unknown: [total_steps]
  code: |
    opt = optim.AdamW(model.parameters(), 1e-3); n = 6
    for _ in range(n):
      for i, (x, y) in enumerate(loader):
        F.cross_entropy(model(x), y).backward()
        if i % 2: opt.step(); opt.zero_grad()
step-takes-a-closure:
  refuses: [fix-stuck-loss]
  code: |
    optimizer = optim.AdamW(model.parameters(), 1e-3)
    def closure():
        optimizer.zero_grad()
        loss = F.cross_entropy(model(X), Y)
        loss.backward()
        return loss
    for step in range(30):
        optimizer.step(closure)
step-in-a-conditional-expression: |
  optimizer = optim.AdamW(model.parameters(), 1e-3)
  scaler = torch.amp.GradScaler("cpu") if not torch.cuda.is_available() else None
  for step in range(30):
      optimizer.zero_grad()
      loss = F.cross_entropy(model(X), Y)
      (scaler.scale(loss) if scaler else loss).backward()
      (scaler.step(optimizer), scaler.update()) if scaler else optimizer.step()
resumes-if-it-can: |
  import os
  optimizer = optim.AdamW(model.parameters(), 1e-3)
  scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, 3)
  def resume(path):
      if not os.path.exists(path):
          return 0
      state = torch.load(path)
      scheduler.load_state_dict(state["scheduler"])
      return state["epoch"] + 1
  start = resume("none.pt")
  # %%
  EPOCHS = 3
  for epoch in range(start, EPOCHS):
      for x, y in loader:
          UPDATE
      scheduler.step()
semicolons: |
  opt = optim.AdamW(model.parameters(), 1e-3); n = 6
  for _ in range(n):
    for i, (x, y) in enumerate(loader):
      F.cross_entropy(model(x), y).backward()
      if i % 2 == 1: opt.step(); opt.zero_grad()
