description: >-
  Shift a language model's labels once, where both the data and the model do it.
params:
  at:
    type: place
    default: auto
    help: The model's call, the slice that makes the labels, or the loss's call.
  inputs_at: {type: place, default: auto, help: The slice that makes the inputs.}
steps:
  - mend:
      name: unshift-labels
      at: $at
      cause: labels-shifted-twice
      with: {inputs_at: $inputs_at}
examples:
  - before: |
      import torch
      from transformers import AutoModelForCausalLM

      model = AutoModelForCausalLM.from_pretrained(name)
      optimizer = torch.optim.Adam(model.parameters())
      for x in loader:
          loss = model(x[:, :-1], labels=x[:, 1:]).loss
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    after: |
      import torch
      from transformers import AutoModelForCausalLM

      model = AutoModelForCausalLM.from_pretrained(name)
      optimizer = torch.optim.Adam(model.parameters())
      for x in loader:
          loss = model(x[:, :-1], labels=x[:, :-1]).loss
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
