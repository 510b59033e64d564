description: >-
  Put a ReLU between linear layers that have nothing between them.
params:
  at: {type: place, default: auto, help: Each layer that needs one after it.}
steps:
  - wrap:
      at: $at
      cause: missing-activation
      code: torch.relu($value)
      layer: torch.nn.ReLU()
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Sequential(nn.Linear(8, 32), nn.Linear(32, 4))
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
      weights = model[1].weight
    after: |
      import torch
      from torch import nn

      model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 4))
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
      weights = model[2].weight
