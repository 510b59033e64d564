description: >-
  Make a language model predict the next token, where its targets are its own inputs.
params:
  at: {type: place, default: auto, help: The loss's call.}
  targets_at:
    type: place
    default: auto
    help: The slice that makes the targets. Without it the shift is made at the loss.
  time_dim: {type: int, default: 1, choices: [0, 1], help: The axis of the sequence.}
steps:
  - mend:
      name: shift-labels
      at: $at
      with: {targets_at: $targets_at, time_dim: $time_dim}
examples:
  - before: |
      import torch
      from torch import nn

      model, criterion = Decoder(), nn.CrossEntropyLoss()
      optimizer = torch.optim.Adam(model.parameters())
      for x in loader:
          loss = criterion(model(x).view(-1, 50), x.view(-1))
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      model, criterion = Decoder(), nn.CrossEntropyLoss()
      optimizer = torch.optim.Adam(model.parameters())
      for x in loader:
          loss = criterion(model(x)[:, :-1].reshape(-1, 50), x[:, 1:].reshape(-1))
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
