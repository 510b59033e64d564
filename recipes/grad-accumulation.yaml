description: >-
  Take one optimizer step for every so many batches. An epoch's last, shorter window counts too; where
  its length is unknown, windows span epochs. The schedule is fitted to the new number of steps.
params:
  accumulation: {type: int, default: 4, min: 1, help: Batches for each optimizer step.}
steps:
  - accumulate: $accumulation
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

      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
      grad_accum = 4

      for epoch in range(10):
          for batch_index, x in enumerate(loader):
              loss = model(x).mean()
              # The last window may be shorter than the others.
              window_size = min(grad_accum, len(loader) - batch_index // grad_accum * grad_accum)
              (loss / window_size).backward()
              if (batch_index + 1) % grad_accum == 0 or batch_index + 1 == len(loader):
                  optimizer.step()
                  optimizer.zero_grad()
  - name: with the transformers Trainer
    before: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments("out")
      trainer = Trainer(model, args, train_dataset=train, eval_dataset=dev)
      trainer.train()
    after: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments("out", gradient_accumulation_steps=4)
      trainer = Trainer(model, args, train_dataset=train, eval_dataset=dev)
      trainer.train()
  - name: with Lightning
    before: |
      import lightning as L

      trainer = L.Trainer(max_epochs=10)
      trainer.fit(module, loader)
    after: |
      import lightning as L

      trainer = L.Trainer(max_epochs=10, accumulate_grad_batches=4)
      trainer.fit(module, loader)
