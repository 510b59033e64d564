description: >-
  Start embeddings small, where torch's deviation of 1 makes their products huge.
params:
  at:
    type: place
    default: auto
    help: The embeddings, or a parameter's `randn`. `auto` is every embedding.
  std: {type: float, default: 0.02, above: 0, help: Their deviation.}
steps:
  - mend:
      name: shrink-embeddings
      at: $at
      with: {std: $std}
examples:
  - before: |
      import torch
      from torch import nn

      class Net(nn.Module):
          def __init__(self):
              super().__init__()
              self.words = nn.Embedding(50, 16)

          def forward(self, x):
              return self.words(x) @ self.words.weight.T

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
              self.words = nn.Embedding(50, 16)
              nn.init.normal_(self.words.weight, std=0.02)

          def forward(self, x):
              return self.words(x) @ self.words.weight.T

      model = Net()
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
