description: >-
  Bring a loss's targets into its range, such as masks of 0 and 255 to 0 and 1.
params:
  at: {type: place, default: auto, help: The loss's call.}
  low: {type: float, default: 0, help: The target that becomes 0.}
  high: {type: float, default: auto, help: The target that becomes 1. `auto` only shifts.}
steps:
  - mend:
      name: scale-targets
      at: $at
      with: {low: $low, high: $high}
examples:
  - with: {low: -1, high: 1}
    before: |
      import torch
      from torch import nn

      model, criterion = nn.Linear(8, 1), nn.BCEWithLogitsLoss()
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = criterion(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      model, criterion = nn.Linear(8, 1), nn.BCEWithLogitsLoss()
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = criterion(model(x), (y + 1) / 2)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
