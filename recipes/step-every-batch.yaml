description: >-
  Step the optimizer on every batch, where the step stands outside the batch loop or is missing.
params:
  at:
    type: place
    default: auto
    help: The step, or the backward pass that has none.
steps:
  - mend:
      name: step-every-batch
      at: $at
      cause: [step-outside-batch-loop, loss-stuck]
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for epoch in range(10):
          for x, y in loader:
              optimizer.zero_grad()
              loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
    after: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for epoch in range(10):
          for x, y in loader:
              optimizer.zero_grad()
              loss = nn.functional.cross_entropy(model(x), y)
              loss.backward()
              optimizer.step()
