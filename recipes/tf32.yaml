description: >-
  Let NVIDIA GPUs from Ampere on use TensorFloat-32 for matrix products and convolutions. It has no
  effect on other hardware.
steps:
  - rewrite:
      find: torch.backends.cuda.matmul.allow_tf32 = False
      replace: torch.backends.cuda.matmul.allow_tf32 = True
    optional: true
  - rewrite:
      find: torch.backends.cudnn.allow_tf32 = False
      replace: torch.backends.cudnn.allow_tf32 = True
    optional: true
  - rewrite:
      find: torch.set_float32_matmul_precision("highest")
      replace: torch.set_float32_matmul_precision("high")
    optional: true
  - rewrite:
      find: $ARGUMENTS($$$ARGS, tf32=False)
      replace: $ARGUMENTS($$$ARGS)
      where: {ARGUMENTS: [transformers.TrainingArguments, transformers.Seq2SeqTrainingArguments]}
    optional: true
  - rewrite:
      find: $BACKEND.fp32_precision = "ieee"
      replace: $BACKEND.fp32_precision = "tf32"
      where:
        BACKEND: [torch.backends, torch.backends.cuda.matmul, torch.backends.cudnn, torch.backends.cudnn.conv]
    optional: true
  - insert:
      at: start
      imports: import torch
      unless: uses-tf32
      code: |
        torch.backends.cuda.matmul.allow_tf32 = True
        torch.backends.cudnn.allow_tf32 = True
    requires: {version: torch>=1.7, run: tf32-not-overridden}
examples:
  - before: |
      import torch

      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
      for epoch in range(10):
          for x in loader:
              loss = model(x).mean()
              loss.backward()
              optimizer.step()
              optimizer.zero_grad()
    after: |
      import torch

      torch.backends.cuda.matmul.allow_tf32 = True
      torch.backends.cudnn.allow_tf32 = True

      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
      for epoch in range(10):
          for x in loader:
              loss = model(x).mean()
              loss.backward()
              optimizer.step()
              optimizer.zero_grad()
