description: >-
  Take a softmax over the classes, where it runs over the samples of a batch.
params:
  at: {type: place, default: auto, help: The softmax.}
  dim: {type: int, default: 1, help: The axis of the classes.}
steps:
  - argument:
      at: $at
      cause: softmax-wrong-dim
      of: [softmax, log_softmax]
      set: {dim: $dim}
examples:
  - before: |
      import torch
      from torch import nn

      loader = torch.utils.data.DataLoader(rows, batch_size=32)
      model = nn.Sequential(nn.Linear(8, 4), nn.LogSoftmax(dim=0))
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.nll_loss(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      loader = torch.utils.data.DataLoader(rows, batch_size=32)
      model = nn.Sequential(nn.Linear(8, 4), nn.LogSoftmax(dim=1))
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.nll_loss(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
