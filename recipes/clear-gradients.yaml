description: >-
  Clear the gradients for each step, where they pile up.
params:
  at: {type: place, default: auto, help: The step.}
steps:
  - mend: {name: clear-gradients, at: $at, cause: gradients-not-cleared}
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for epoch in range(10):
          for x, y in loader:
              nn.functional.cross_entropy(model(x), y).backward()
              optimizer.step()
    after: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for epoch in range(10):
          for x, y in loader:
              optimizer.zero_grad()
              nn.functional.cross_entropy(model(x), y).backward()
              optimizer.step()
