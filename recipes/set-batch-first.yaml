description: >-
  Tell a recurrent or attention layer which axis of its input is the batch.
params:
  at: {type: place, default: auto, help: The layer.}
  value: {type: bool, default: true, help: Whether the batch comes first.}
steps:
  - argument:
      at: $at
      cause: batch-first-mismatch
      of: [LSTM, GRU, RNN, MultiheadAttention, Transformer, TransformerEncoderLayer, TransformerDecoderLayer]
      set: {batch_first: $value}
examples:
  - with: {at: "1:4"}
    before: |
      import torch
      from torch import nn

      model = nn.TransformerEncoderLayer(16, 2)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from torch import nn

      model = nn.TransformerEncoderLayer(16, 2, batch_first=True)
      optimizer = torch.optim.Adam(model.parameters())
      for x, y in loader:
          loss = nn.functional.cross_entropy(model(x), y)
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
