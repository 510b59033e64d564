description: >-
  Bring a model's inputs to a mean of 0 and a deviation of 1, where they are made or ahead of the
  first layer.
params:
  at:
    type: place
    default: auto
    help: >-
      The input tensors, that for training first; or the first layer. `auto` is a
      `train_test_split`, or else that layer.
  per:
    type: str
    default: column
    choices: [column, channel, feature, all]
    help: What shares one mean.
  features: {type: int, default: auto, min: 1, help: The number of inputs of a lazy layer.}
  dims: {type: int, default: auto, min: 1, max: 3, help: The kind of batch norm before a layer.}
steps:
  - mend:
      name: standardise
      at: $at
      with: {per: $per, features: $features, dims: $dims}
examples:
  - with: {at: "1:4"}
    before: |
      import torch
      from torch import nn

      table = torch.tensor(rows, dtype=torch.float32)
      loader = zip(table[:800].split(32), labels[:800].split(32))
      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      table = torch.tensor(rows, dtype=torch.float32)
      input_mean, input_std = table[:800].mean(0), table[:800].std(0) + 1e-8
      table = (table - input_mean) / input_std
      loader = zip(table[:800].split(32), labels[:800].split(32))
      model = nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
  - name: in the model
    before: |
      import torch
      from torch import nn

      model = nn.Sequential(nn.Linear(8, 4))
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      model = nn.Sequential(nn.BatchNorm1d(8, affine=False, momentum=None), nn.Linear(8, 4))
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
