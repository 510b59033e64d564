# Loops in which not every turn takes a step, or whose turns are hard to count.
steps-start-late: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  collect_first, frames = 40, 100
  for frame in range(frames):
      if frame < collect_first:
          continue
      x, y = X, Y
      UPDATE
steps-start-late-at-a-frequency: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  x, y = X, Y
  for frame in range(200):
      if frame >= 80:
          if frame % 3 == 0:
              UPDATE
steps-start-late-by-a-global-count: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  seen = 0
  for epoch in range(6):
      for x, y in loader:
          seen += 1
          if seen > 25:
              UPDATE
epochs-start-late: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(6):
      if epoch < 3:
          continue
      for x, y in loader:
          UPDATE
a-scheduler-that-runs-before-the-steps-start:
  only: [fix-stuck-loss]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, 70)
    x, y = X, Y
    for frame in range(70):
        if frame >= 35:
            UPDATE
        scheduler.step()
only-the-first-batches-step: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(8):
      for index, (x, y) in enumerate(loader):
          if index < 4:
              UPDATE
one-batch-an-epoch: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(30):
      for x, y in loader:
          UPDATE
          break
a-budget-tested-between-epochs: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  done = 0
  while done < 22:
      for x, y in loader:
          UPDATE
          done += 1
a-budget-of-batches-with-a-flush: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  seen = 0
  while seen < 150:
      for index, (x, y) in enumerate(loader):
          F.cross_entropy(model(x), y).backward()
          if (index + 1) % 8 == 0 or index + 1 == len(loader):
              optimizer.step()
              optimizer.zero_grad()
          seen += 1
a-budget-of-steps-that-skips-at-random: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  x, y, steps = X, Y, 0
  while steps < 30:
      if torch.rand(1) < 0.5:
          continue
      UPDATE
      steps += 1
map-over-batches: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  def learn(batch):
      x, y = batch
      UPDATE
  for epoch in range(3):
      list(map(learn, loader))
a-generator-that-may-repeat: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  def chunks(size, repeat=False):
      while True:
          for start in range(0, len(X), size):
              yield X[start : start + size], Y[start : start + size]
          if not repeat:
              break
  for epoch in range(3):
      for x, y in chunks(4):
          UPDATE
stages-of-different-lengths: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  x, y = X, Y
  for stage, length in enumerate([12, 24]):
      for _ in range(length):
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
models-zipped-with-optimizers:
  together: true
  code: |
    nets = [nn.Linear(6, 3), nn.Linear(6, 3)]
    optimizers = [optim.SGD(nets[0].parameters(), lr=1e-3), optim.Adam(nets[1].parameters(), lr=1e-3)]
    for epoch in range(3):
        for x, y in loader:
            for model, optimizer in zip(nets, optimizers):
                UPDATE
  only: [clip-grad-norm, warmup, cosine-decay, inspect]
an-optimizer-picked-at-run-time:
  files: {kind.txt: adam}
  code: |
    def make(kind):
        if kind == "sgd":
            kind = optim.SGD(model.parameters(), lr=1e-3)
        elif kind == "adam":
            kind = optim.Adam(model.parameters(), lr=1e-3)
        return kind
    def one_epoch(optimizer):
        for x, y in loader:
            UPDATE
    def main():
        optimizer = make(open("kind.txt").read())
        for epoch in range(3):
            one_epoch(optimizer)
    main()
shuffled-at-the-end-of-an-epoch: |
  X = X.clone()
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(3):
      for start in range(0, len(X), 4):
          x, y = X[start : start + 4], Y[start : start + 4]
          UPDATE
      order = torch.randperm(len(X))
      X, Y = X[order], Y[order]
a-split-that-is-switched-back: |
  class Splits(torch.utils.data.Dataset):
      def __init__(self):
          self.rows = self.train = list(zip(X, Y))
          self.test = list(zip(X[:8], Y[:8]))
      def __len__(self):
          return len(self.rows)
      def __getitem__(self, index):
          return self.rows[index]
  data = Splits()
  loader = DataLoader(data, batch_size=4)
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(3):
      data.rows = data.train
      for x, y in loader:
          UPDATE
      data.rows = data.test
