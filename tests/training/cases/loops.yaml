# Shapes of loop, and where a run's length comes from.
plain: |
  criterion = nn.CrossEntropyLoss()
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(3):
      for x, y in loader:
          optimizer.zero_grad()
          loss = criterion(model(x), y)
          loss.backward()
          optimizer.step()
while-with-global-step: |
  optimizer = optim.AdamW(model.parameters(), 1e-3)
  max_steps = 34
  step = 0
  while step < max_steps:
      for x, y in loader:
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
          step += 1
          if step >= max_steps:
              break
while-true: |
  optimizer = optim.AdamW(model.parameters(), 1e-3)
  iter_num, max_iters = 0, 30
  while True:
      F.cross_entropy(model(X), Y).backward()
      optimizer.step()
      optimizer.zero_grad()
      iter_num += 1
      if iter_num > max_iters:
          break
while-over-epochs: |
  optimizer = optim.AdamW(model.parameters(), 1e-3)
  epoch = 1
  while epoch <= 3:
      for x, y in loader:
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
      epoch += 1
done-flag: |
  optimizer = optim.AdamW(model.parameters(), 1e-3)
  done, seen = False, 0
  while not done:
      for x, y in loader:
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
          seen += 1
          if seen == 27:
              done = True
              break
max-steps-cuts-epochs-short: |
  optimizer = optim.AdamW(model.parameters(), 1e-3)
  EPOCHS, MAX_STEPS = 10, 25
  global_step = 0
  for epoch in range(EPOCHS):
      for x, y in loader:
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
          global_step += 1
          if global_step >= MAX_STEPS:
              break
      if global_step >= MAX_STEPS:
          break
max-steps-never-reached: |
  optimizer = optim.AdamW(model.parameters(), 1e-3)
  EPOCHS, MAX_STEPS = 3, 1000
  def train():
      global_step = 0
      for epoch in range(EPOCHS):
          for x, y in loader:
              F.cross_entropy(model(x), y).backward()
              optimizer.step()
              optimizer.zero_grad()
              global_step += 1
              if global_step >= MAX_STEPS:
                  return
  train()
batches-capped-each-epoch: |
  optimizer = optim.AdamW(model.parameters(), 1e-3)
  for epoch in range(5):
      for i, (x, y) in enumerate(loader):
          if i >= 6:
              break
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
capped-after-the-step: |
  optimizer = optim.AdamW(model.parameters(), 1e-3)
  for epoch in range(6):
      for i, (x, y) in enumerate(loader):
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
          if i == 4:
              break
tqdm-bar: |
  from tqdm.auto import tqdm, trange
  optimizer = optim.RMSprop(model.parameters(), lr=1e-3)
  for epoch in trange(1, 4, disable=True):
      bar = tqdm(enumerate(loader), total=len(loader), disable=True)
      for i, (x, y) in bar:
          loss = F.cross_entropy(model(x), y)
          optimizer.zero_grad(); loss.backward(); optimizer.step()
          bar.set_postfix(loss=loss.item())
tqdm-as-context: |
  import tqdm
  optimizer = optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
  for epoch in range(3):
      with tqdm.tqdm(loader, unit="batch", disable=True) as batches:
          for x, y in batches:
              loss = F.cross_entropy(model(x), y)
              optimizer.zero_grad()
              loss.backward()
              optimizer.step()
slices-by-hand: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  bs = 6
  for epoch in range(5):
      order = torch.randperm(X.size(0))
      for start in range(0, X.size(0), bs):
          index = order[start:start + bs]
          optimizer.zero_grad()
          F.cross_entropy(model(X[index]), Y[index]).backward()
          optimizer.step()
batch-count-inside-the-epoch: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(4):
      n_batches = len(X) // 5
      for b in range(n_batches):
          optimizer.zero_grad()
          F.cross_entropy(model(X[b * 5:b * 5 + 5]), Y[b * 5:b * 5 + 5]).backward()
          optimizer.step()
full-batch-regression: |
  opt = torch.optim.SGD(model.parameters(), 1e-4)
  for t in range(1, 31):
      loss = ((model(X) - 1) ** 2).mean()
      opt.zero_grad()
      loss.backward()
      opt.step()
bare-tensors: |
  w = torch.randn(6, 3, requires_grad=True)
  b = torch.zeros(3, requires_grad=True)
  opt = optim.Adam([w, b], lr=0.01)
  for _ in range(30):
      F.cross_entropy(X @ w + b, Y).backward()
      opt.step()
      opt.zero_grad()
islice-of-cycle: |
  from itertools import cycle, islice
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for x, y in islice(cycle(loader), 33):
      F.cross_entropy(model(x), y).backward()
      optimizer.step()
      optimizer.zero_grad()
zip-with-range: |
  import itertools
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for step, (x, y) in zip(range(33), itertools.cycle(loader)):
      F.cross_entropy(model(x), y).backward()
      optimizer.step()
      optimizer.zero_grad()
restarted-iterator: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  batches = iter(loader)
  for step in range(1, 36):
      try:
          x, y = next(batches)
      except StopIteration:
          batches = iter(loader)
          x, y = next(batches)
      F.cross_entropy(model(x), y).backward()
      optimizer.step()
      optimizer.zero_grad()
train-and-val-phases: |
  from torch.optim import lr_scheduler
  dataloaders = {"train": loader, "val": DataLoader(dataset, batch_size=20)}
  def train_model(model, criterion, optimizer, scheduler, num_epochs=25):
      for epoch in range(num_epochs):
          for phase in ["train", "val"]:
              model.train(phase == "train")
              for inputs, labels in dataloaders[phase]:
                  optimizer.zero_grad()
                  with torch.set_grad_enabled(phase == "train"):
                      loss = criterion(model(inputs), labels)
                      if phase == "train":
                          loss.backward()
                          optimizer.step()
              if phase == "train":
                  scheduler.step()
      return model
  # %%
  optimizer_ft = optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
  exp_lr_scheduler = lr_scheduler.StepLR(optimizer_ft, step_size=2, gamma=0.1)
  model = train_model(model, nn.CrossEntropyLoss(), optimizer_ft, exp_lr_scheduler, num_epochs=4)
one-function-trains-and-evaluates: |
  def run_epoch(batches, optimizer=None):
      for x, y in batches:
          with torch.set_grad_enabled(optimizer is not None):
              loss = F.cross_entropy(model(x), y)
          if optimizer is not None:
              optimizer.zero_grad()
              loss.backward()
              optimizer.step()
  # %%
  adam = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(3):
      run_epoch(loader, adam)
      run_epoch(DataLoader(dataset, 20))
loss-batch-helper: |
  def loss_batch(model, loss_func, xb, yb, opt=None):
      loss = loss_func(model(xb), yb)
      if opt is not None:
          loss.backward()
          opt.step()
          opt.zero_grad()
      return loss.item()

  def fit(epochs, model, loss_func, opt, train_dl, valid_dl):
      for epoch in range(epochs):
          for xb, yb in train_dl:
              loss_batch(model, loss_func, xb, yb, opt)
          with torch.no_grad():
              losses = [loss_batch(model, loss_func, xb, yb) for xb, yb in valid_dl]
  # %%
  opt = optim.SGD(model.parameters(), lr=0.01)
  fit(3, model, F.cross_entropy, opt, loader, DataLoader(dataset, 20))
step-in-a-comprehension: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  def train_step(x, y):
      optimizer.zero_grad()
      loss = F.cross_entropy(model(x), y)
      loss.backward()
      optimizer.step()
      return loss.item()
  for epoch in range(3):
      losses = [train_step(x, y) for x, y in loader]
step-function-from-a-factory:
  refuses: [fix-stuck-loss]
  code: |
    def make_train_step(model, loss_fn, optimizer):
        def train_step(x, y):
            loss = loss_fn(model(x), y)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss.item()
        return train_step
    # %%
    step_fn = make_train_step(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters(), lr=1e-2))
    for epoch in range(3):
        for x, y in loader:
            step_fn(x, y)
loader-made-after-the-optimizer: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  # %%
  loader = DataLoader(dataset, batch_size=8)
  epochs = 6
  # %%
  for epoch in range(epochs):
      for x, y in loader:
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
loader-made-each-epoch: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  def train_epoch(data):
      batches = DataLoader(data, batch_size=6, shuffle=True)
      for x, y in batches:
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
  for epoch in range(4):
      train_epoch(dataset)
early-stopping: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  best, bad_epochs, patience = float("inf"), 0, 5
  for epoch in range(3):
      for x, y in loader:
          loss = F.cross_entropy(model(x), y)
          if not torch.isfinite(loss):
              continue
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
      if loss.item() < best:
          best, bad_epochs = loss.item(), 0
      else:
          bad_epochs += 1
          if bad_epochs >= patience:
              break
two-loaders-an-epoch:
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    extra = DataLoader(dataset, batch_size=8)
    for epoch in range(2):
        for x, y in loader:
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
        for x, y in extra:
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
continued-in-a-later-cell:
  only: [fix-stuck-loss, set-lr, clip-grad-norm, warmup, cosine-decay]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    def train(epochs):
        for epoch in range(epochs):
            for x, y in loader:
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
                optimizer.zero_grad()
    # %%
    train(2)
    # %%
    train(1)
generator-of-batches: |
  def batches(size):
      for start in range(0, len(X), size):
          yield X[start:start + size], Y[start:start + size]
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(4):
      for x, y in batches(5):
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
