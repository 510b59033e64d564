description: >-
  Switch a model back to training mode after it has been evaluated.
params:
  at:
    type: place
    default: auto
    help: The forward pass or the step; under Lightning, the `eval()` call.
steps:
  - mend: {name: train-mode, at: $at, cause: left-in-eval-mode}
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Sequential(nn.Dropout(0.2), nn.Linear(8, 4))
      optimizer = torch.optim.Adam(model.parameters())
      for epoch in range(10):
          for x, y in loader:
              nn.functional.cross_entropy(model(x), y).backward()
              optimizer.step()
              optimizer.zero_grad()
          model.eval()
          print(model(held_out))
    after: |
      import torch
      from torch import nn

      model = nn.Sequential(nn.Dropout(0.2), nn.Linear(8, 4))
      optimizer = torch.optim.Adam(model.parameters())
      for epoch in range(10):
          model.train()
          for x, y in loader:
              nn.functional.cross_entropy(model(x), y).backward()
              optimizer.step()
              optimizer.zero_grad()
          model.eval()
          print(model(held_out))
