description: >-
  Keep attention from seeing later positions, in a fused call, a layer of torch's or a softmax
  written by hand.
params:
  at: {type: place, default: auto, help: The attention's call.}
  layer: {type: str, default: auto, help: The layer's class where the code does not show it.}
  time_dim:
    type: int
    default: auto
    min: 0
    max: 1
    help: The axis of the sequence in a layer's input.
steps:
  - mend:
      name: causal-mask
      at: $at
      with: {layer: $layer, time_dim: $time_dim}
examples:
  - before: |
      import torch
      from torch import nn

      class Net(nn.Module):
          def __init__(self):
              super().__init__()
              self.qkv = nn.Linear(8, 24)

          def forward(self, x):
              q, k, v = self.qkv(x).chunk(3, -1)
              return nn.functional.scaled_dot_product_attention(q, k, v)

      model = Net()
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      class Net(nn.Module):
          def __init__(self):
              super().__init__()
              self.qkv = nn.Linear(8, 24)

          def forward(self, x):
              q, k, v = self.qkv(x).chunk(3, -1)
              return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

      model = Net()
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
