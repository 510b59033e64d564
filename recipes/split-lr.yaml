description: Give the model's head a learning rate of its own. The body keeps the run's rate.
params:
  head_lr: {type: float, default: auto, above: 0, help: "The head's peak rate. auto is ten times the body's."}
  head: {type: str, default: auto, help: "The head, as named_modules() calls it. auto is the layer that makes the output."}
steps:
  - group: {of: head, module: $head, lr: $head_lr}
examples:
  - with: {head_lr: 5e-3}
    before: |
      import torch

      model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2))
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
      for epoch in range(10):
          for x in loader:
              loss = model(x).mean()
              loss.backward()
              optimizer.step()
              optimizer.zero_grad()
    after: |
      import torch

      model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2))
      head_parameters = set(model[2].parameters())
      parameter_groups = [
          {"params": [p for p in model.parameters() if p not in head_parameters]},
          {"params": [p for p in model.parameters() if p in head_parameters], "lr": 5e-3},
      ]
      optimizer = torch.optim.AdamW(parameter_groups, lr=1e-3)
      for epoch in range(10):
          for x in loader:
              loss = model(x).mean()
              loss.backward()
              optimizer.step()
              optimizer.zero_grad()
  - name: an imported model
    before: |
      import torch

      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
      for epoch in range(10):
          for x in loader:
              loss = model(x).mean()
              loss.backward()
              optimizer.step()
              optimizer.zero_grad()
    refused: --set head=MODULE
