description: >-
  Keep an exponential moving average of the weights in `ema_model`, updated after each optimizer step.
  Evaluate or save that one in place of the model.
params:
  decay: {type: float, default: 0.999, above: 0, below: 1, help: The share of the average that each step keeps.}
steps:
  - refuse: |
      the Trainer has no option for a moving average.
      Write a TrainerCallback that updates an AveragedModel in on_step_end.
    when: {framework: transformers}
  - option:
      callback: EMAWeightAveraging(decay=$decay)
    requires: {version: lightning>=2.6, run: copyable-model}
    when: {framework: lightning}
  - insert:
      imports: from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
      global: ema_model
      unless: averages
      code:
        setup: ema_model = AveragedModel($model, multi_avg_fn=get_ema_multi_avg_fn($decay))
        after-step: ema_model.update_parameters($model)
    requires: {version: torch>=2.1, run: copyable-model}
    when: {framework: [torch, accelerate]}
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
      from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
      ema_model = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.999))
      for epoch in range(10):
          for x in loader:
              loss = model(x).mean()
              loss.backward()
              optimizer.step()
              ema_model.update_parameters(model)
              optimizer.zero_grad()
  - name: with Lightning
    before: |
      import lightning as L

      trainer = L.Trainer(max_epochs=10)
      trainer.fit(module, loader)
    after: |
      import lightning as L
      from lightning.pytorch.callbacks import EMAWeightAveraging

      trainer = L.Trainer(max_epochs=10, callbacks=[EMAWeightAveraging(decay=0.999)])
      trainer.fit(module, loader)
  - name: with the transformers Trainer
    before: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments("out")
      trainer = Trainer(model, args, train_dataset=train, eval_dataset=dev)
      trainer.train()
    refused: no option for a moving average
