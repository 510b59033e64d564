description: >-
  Remove a softmax, sigmoid or ReLU that stands before a loss on logits. Other code that reads the
  probabilities still gets them.
params:
  at: {type: place, default: auto, help: The activation.}
steps:
  - unwrap:
      at: $at
      cause: [softmax-before-cross-entropy, sigmoid-before-bce-with-logits, relu-on-output]
      of: [softmax, sigmoid, relu, relu6, leaky_relu, tanh, softplus, clamp, clamp_min, abs]
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Sequential(nn.Linear(8, 4), nn.Softmax(dim=1))
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
      predicted = model(held_out).argmax(1)
      confidence = model(held_out).amax(1)
    after: |
      import torch
      from torch import nn

      model = nn.Sequential(nn.Linear(8, 4))
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
      predicted = model(held_out).argmax(1)
      confidence = model(held_out).softmax(dim=1).amax(1)
  - name: a loss on probabilities keeps its sigmoid
    before: |
      mport torch
      rom torch import nn

      odel = nn.Sequential(nn.Linear(8, 1), nn.Sigmoid())
      ptimizer = torch.optim.Adam(model.parameters())
      or x, y in loader:
         loss = nn.functional.binary_cross_entropy(model(x), y)
         loss.backward()
         optimizer.step()
         optimizer.zero_grad()
