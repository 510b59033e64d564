# Runs whose length the loop does not tell.
tokens-given:
  unknown: [total_steps]
  length: {total_tokens: 720}
  code: |
    CONTEXT, BATCH, ACCUM = 6, 4, 2
    class Windows(torch.utils.data.IterableDataset):
        def __init__(self, width):
            self.width = width
        def __iter__(self):
            buffer = (20 * torch.randn(720)).tolist()
            while len(buffer) >= self.width:
                yield torch.tensor(buffer[: self.width]), 1
                buffer = buffer[self.width :]
    loader = DataLoader(Windows(CONTEXT), batch_size=BATCH)
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    for epoch in range(2):
        for i, (x, y) in enumerate(loader):
            F.cross_entropy(model(x), y).backward()
            if (i + 1) % ACCUM == 0:
                optimizer.step()
                optimizer.zero_grad()
endless-with-a-nominal-length: |
  class Endless(torch.utils.data.IterableDataset):
      def __len__(self):
          return 1_000_000
      def __iter__(self):
          while True:
              yield X[0], Y[0]
  optimizer = optim.AdamW(model.parameters(), lr=1e-4)
  for step, (x, y) in enumerate(DataLoader(Endless(), batch_size=2), start=1):
      UPDATE
      if step == 30:
          break
floor-past-the-given-total:
  length: {total_steps: 18}
  total: 18
  only: [fix-stuck-loss, cosine-decay]
  code: |
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    EACH_BATCH
library-cosine-past-the-given-total:
  length: {total_steps: 15}
  total: 15
  only: [fix-stuck-loss, cosine-decay]
  code: |
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, 30)
    EACH_BATCH
            scheduler.step()
own-cosine-past-the-given-total:
  length: {total_steps: 15}
  total: 15
  only: [fix-stuck-loss, cosine-decay]
  code: |
    import math
    STEPS, WARM, FLOOR = 30, 3, 0.05
    def factor(step):
        if step < WARM:
            return step / WARM
        return FLOOR + (1 - FLOOR) * (1 + math.cos(math.pi * (step - WARM) / (STEPS - WARM))) / 2
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    scheduler = optim.lr_scheduler.LambdaLR(optimizer, factor)
    x, y = X, Y
    for step in range(STEPS):
        UPDATE
        scheduler.step()
until-the-loss-is-low:
  refuses: [fix-stuck-loss, cosine-decay]
  unknown: [total_steps]
  code: |
    optimizer = optim.AdamW(model.parameters(), lr=0.05)
    loss = torch.inf
    while loss > 3:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(X), Y)
        loss.backward()
        optimizer.step()
