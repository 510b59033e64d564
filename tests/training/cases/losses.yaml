# Where the cross-entropy is, and what else shares it.
criterion-moved-to-a-device: |
  criterion = nn.CrossEntropyLoss(torch.ones(3), label_smoothing=0.1).to("cpu")
  optimizer = optim.Adam(model.parameters())
  for step in range(30):
      optimizer.zero_grad()
      total = 0
      total += 0.5 * criterion(model(X), Y) + 0.5 * F.cross_entropy(model(X), Y.flip(0), label_smoothing=0.2)
      total.backward()
      optimizer.step()
mixup: |
  def mixup_criterion(criterion, pred, a, b, lam):
      return lam * criterion(pred, a) + (1 - lam) * criterion(pred, b)
  criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
  optimizer = optim.Adam(model.parameters())
  for step in range(30):
      optimizer.zero_grad()
      if torch.rand(1) < 0.5:
          loss = mixup_criterion(criterion, model(X), Y, Y.flip(0), 0.3)
      else:
          loss = nn.CrossEntropyLoss(label_smoothing=0.1)(model(X), Y)
      loss.backward()
      optimizer.step()
in-the-models-output: |
  class Net(nn.Module):
      def __init__(self, smoothing=0.1):
          super().__init__()
          self.linear, self.smoothing = nn.Linear(6, 3), smoothing
      def forward(self, x, labels=None):
          logits = self.linear(x)
          if labels is None:
              return {"logits": logits}
          return {"loss": F.cross_entropy(logits, labels, label_smoothing=self.smoothing)}
  net = Net().to("cpu")
  optimizer = optim.Adam(net.parameters())
  for step in range(30):
      optimizer.zero_grad()
      net(**{"x": X, "labels": Y})["loss"].backward()
      optimizer.step()
summed-over-heads: |
  criteria = nn.ModuleList([nn.CrossEntropyLoss(label_smoothing=0.1) for _ in range(2)])
  optimizer = optim.Adam(model.parameters())
  for step in range(30):
      optimizer.zero_grad()
      losses = []
      for criterion in criteria:
          losses.append(criterion(model(X), Y))
      torch.stack(losses).sum().backward()
      optimizer.step()
subclass-of-the-loss: |
  class Flat(nn.CrossEntropyLoss):
      def __init__(self):
          super().__init__(label_smoothing=0.1)
      def forward(self, logits, target):
          return super().forward(logits.flatten(0, -2), target.flatten())
  criterion = Flat()
  optimizer = optim.Adam(model.parameters())
  for step in range(30):
      optimizer.zero_grad()
      criterion(model(X), Y).backward()
      optimizer.step()
set-as-an-attribute: |
  criterion = nn.CrossEntropyLoss()
  criterion.label_smoothing = 0.1
  optimizer = optim.Adam(model.parameters())
  for step in range(30):
      optimizer.zero_grad()
      criterion(model(X), Y).backward()
      optimizer.step()
evaluation-has-its-own:
  kept: [held_out.label_smoothing]
  code: |
    from functools import partial
    held_out = nn.CrossEntropyLoss(label_smoothing=0.05)
    loss_fn = partial(F.cross_entropy, label_smoothing=0.1)
    optimizer = optim.Adam(model.parameters())
    for step in range(30):
        optimizer.zero_grad()
        loss_fn(model(X), Y).backward()
        optimizer.step()
        with torch.no_grad():
            print(held_out(model(X), Y))
