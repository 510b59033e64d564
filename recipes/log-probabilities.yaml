description: >-
  Give `NLLLoss` the log-probabilities that it needs. A softmax becomes a log-softmax, and on raw
  scores the loss becomes a cross-entropy.
params:
  at: {type: place, default: auto, help: The softmax or the loss's call.}
steps:
  - mend: {name: log-probabilities, at: $at, cause: nll-without-log}
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Sequential(nn.Linear(8, 4), nn.Softmax(dim=1))
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.nll_loss(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      model = nn.Sequential(nn.Linear(8, 4), nn.LogSoftmax(dim=1))
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.nll_loss(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
  - name: raw scores
    before: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.nll_loss(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
