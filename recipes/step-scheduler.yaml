description: >-
  Step a scheduler that is never stepped, or too seldom, as often as its sizes call for.
params:
  at: {type: place, default: auto, help: The scheduler's construction.}
steps:
  - mend: {name: step-scheduler, at: $at, cause: scheduler-not-stepped}
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 0.01, total_iters=200)
      for epoch in range(10):
          for x, y in loader:
              nn.functional.cross_entropy(model(x), y).backward()
              optimizer.step()
              optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 0.01, total_iters=200)
      for epoch in range(10):
          for x, y in loader:
              nn.functional.cross_entropy(model(x), y).backward()
              optimizer.step()
              scheduler.step()
              optimizer.zero_grad()
