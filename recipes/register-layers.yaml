description: >-
  Put layers that sit in a plain list or dict where `parameters()` finds them.
params:
  at:
    type: place
    default: auto
    help: One of the layers, or their list.
steps:
  - mend: {name: register-layers, at: $at, cause: not-in-optimizer}
examples:
  - before: |
      import torch
      from torch import nn

      class Net(nn.Module):
          def __init__(self):
              super().__init__()
              self.hidden = [nn.Linear(8, 8), nn.Linear(8, 8)]
              self.head = nn.Linear(8, 4)

          def forward(self, x):
              for layer in self.hidden:
                  x = layer(x).relu()
              return self.head(x)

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
              self.hidden = nn.ModuleList([nn.Linear(8, 8), nn.Linear(8, 8)])
              self.head = nn.Linear(8, 4)

          def forward(self, x):
              for layer in self.hidden:
                  x = layer(x).relu()
              return self.head(x)

      model = Net()
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
