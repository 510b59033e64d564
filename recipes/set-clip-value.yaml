description: Set the limit of a clip by value. `clip-grad-norm` sets that of a clip by norm.
params:
  clip_value: {type: float, default: 1.0, above: 0, help: Largest size of any one gradient.}
steps:
  - argument:
      of: clip_grad_value_
      set: {clip_value: $clip_value}
examples:
  - before: |
      import torch

      model = Net()
      optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
      for x in loader:
          optimizer.zero_grad()
          model(x).mean().backward()
          torch.nn.utils.clip_grad_value_(model.parameters(), 1e-5)
          optimizer.step()
    after: |
      import torch

      model = Net()
      optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
      for x in loader:
          optimizer.zero_grad()
          model(x).mean().backward()
          torch.nn.utils.clip_grad_value_(model.parameters(), 1.0)
          optimizer.step()
