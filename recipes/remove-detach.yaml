description: >-
  Remove a `detach()`, or the like, that cuts the loss off from the weights.
params:
  at:
    type: place
    default: auto
    help: The call, or the `no_grad()` of a block.
steps:
  - unwrap:
      at: $at
      cause: no-gradient
      of: [detach, data, item, numpy, tensor, from_numpy, Variable, no_grad]
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = torch.tensor((model(x) - y).abs().mean(), requires_grad=True)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = (model(x) - y).abs().mean()
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
