description: >-
  Give a prediction and its target one shape, so that the loss does not compare all pairs.
params:
  at: {type: place, default: auto, help: The loss's call or the subtraction.}
  operand:
    type: int
    default: 0
    choices: [0, 1]
    help: 0 if the prediction has the extra axis and 1 if the target has.
  dim: {type: int, default: auto, help: That axis. `auto` views the prediction as the target.}
steps:
  - mend:
      name: match-shapes
      at: $at
      cause: loss-shape-broadcast
      with: {operand: $operand, dim: $dim}
examples:
  - with: {at: "1:7", dim: 1}
    before: |
      import torch
      from torch import nn

      model = nn.Linear(8, 1)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.mse_loss(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      model = nn.Linear(8, 1)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.mse_loss(model(x).squeeze(1), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
