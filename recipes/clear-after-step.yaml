description: >-
  Clear the gradients after the optimizer has used them, not before.
params:
  at: {type: place, default: auto, help: The `zero_grad()` call.}
steps:
  - move:
      at: $at
      cause: gradients-cleared-before-step
      of: zero_grad
      to: after-step
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for epoch in range(10):
          for x, y in loader:
              nn.functional.cross_entropy(model(x), y).backward()
              optimizer.zero_grad()
              optimizer.step()
    after: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for epoch in range(10):
          for x, y in loader:
              nn.functional.cross_entropy(model(x), y).backward()
              optimizer.step()
              optimizer.zero_grad()
