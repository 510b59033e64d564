description: >-
  Set Adam's `eps`. The default of 1e-8 is 0 in float16, where the first step then gives NaN.
params:
  at: {type: place, default: auto, help: The optimizer's construction. `auto` is every one.}
  eps: {type: float, default: 1e-4, above: 0, help: What is added to the divisor.}
steps:
  - argument:
      at: $at
      of: [Adam, AdamW, RAdam, NAdam, Adamax, RMSprop]
      set: {eps: $eps}
    when: {framework: [torch, accelerate, lightning]}
  - option: {set: {adam_epsilon: $eps}}
    when: {framework: transformers}
examples:
  - before: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4).half()
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      model = nn.Linear(8, 4).half()
      optimizer = torch.optim.Adam(model.parameters(), eps=1e-4)
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
