description: >-
  Make the optimizer after the model or head that it is to train, or give it the layers that it
  lacks.
params:
  at: {type: place, default: auto, help: The optimizer's construction.}
  after: {type: place, default: auto, help: The model or head that is made later.}
  missing: {type: place, default: auto, help: The layers that it was not given.}
steps:
  - mend:
      name: rebuild-optimizer
      at: $at
      cause: not-in-optimizer
      with: {after: $after, missing: $missing}
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      model = nn.Linear(8, 10)
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      model = nn.Linear(8, 10)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
