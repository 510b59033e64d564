description: >-
  Keep each input with its label, where the two are shuffled, drawn or split one at a time.
params:
  at: {type: place, default: auto, help: The shuffle or draw. `auto` is all that part them.}
steps:
  - mend: {name: pair-rows, at: $at}
examples:
  - before: |
      import torch

      inputs, labels = load()
      inputs = inputs[torch.randperm(len(inputs))]
      model = torch.nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in zip(inputs, labels):
          torch.nn.functional.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch

      inputs, labels = load()
      order = torch.randperm(len(inputs))
      inputs = inputs[order]
      labels = labels[order]
      model = torch.nn.Linear(8, 4)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in zip(inputs, labels):
          torch.nn.functional.cross_entropy(model(x), y).backward()
          optimizer.step()
          optimizer.zero_grad()
