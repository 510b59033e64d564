description: >-
  Keep a row of attention that is masked throughout from becoming NaN.
params:
  at:
    type: place
    default: auto
    help: The fill with -inf, or the layer's call with a padding mask. `auto` is all of them.
steps:
  - mend: {name: finite-fill, at: $at}
examples:
  - before: |
      import torch
      from torch import nn

      class Net(nn.Module):
          def __init__(self):
              super().__init__()
              self.key = nn.Linear(8, 8)

          def forward(self, x):
              scores = x @ self.key(x).mT
              return scores.masked_fill(x[..., :1] == 0, float("-inf")).softmax(-1) @ x

      model = Net()
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      class Net(nn.Module):
          def __init__(self):
              super().__init__()
              self.key = nn.Linear(8, 8)

          def forward(self, x):
              scores = x @ self.key(x).mT
              return scores.masked_fill(x[..., :1] == 0, torch.finfo(scores.dtype).min).softmax(-1) @ x

      model = Net()
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
