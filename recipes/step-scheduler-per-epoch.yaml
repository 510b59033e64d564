description: >-
  Step a scheduler that is sized in epochs once an epoch, not after every batch.
params:
  at:
    type: place
    default: auto
    help: The scheduler's step; under Lightning, its construction.
steps:
  - move:
      at: $at
      cause: scheduler-stepped-per-batch
      of: step
      to: end-of-epoch
    when: {framework: [torch, accelerate]}
  - mend: {name: epoch-interval, at: $at, cause: scheduler-stepped-per-batch}
    when: {framework: lightning}
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=3)
      for epoch in range(10):
          for x, y in loader:
              nn.functional.cross_entropy(model(x), y).backward()
              optimizer.step()
              optimizer.zero_grad()
              scheduler.step()
    after: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=3)
      for epoch in range(10):
          for x, y in loader:
              nn.functional.cross_entropy(model(x), y).backward()
              optimizer.step()
              optimizer.zero_grad()
          scheduler.step()
