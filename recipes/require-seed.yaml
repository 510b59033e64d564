description: Require that the run is seeded. Any seed is left alone.
params:
  seed: {type: int, default: 42, min: 0, max: 4294967295, help: The seed for a run that has none.}
steps:
  - seed: {otherwise: $seed}
examples:
  - before: |
      import torch

      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
      for x in loader:
          model(x).mean().backward()
          optimizer.step()
    after: |
      import torch

      torch.manual_seed(42)

      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
      for x in loader:
          model(x).mean().backward()
          optimizer.step()
  - name: another seed stays
    before: |
      import torch

      torch.manual_seed(7)
      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
      for x in loader:
          model(x).mean().backward()
          optimizer.step()
