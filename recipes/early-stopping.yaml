description: Stop training once the validation loss has not improved for some epochs.
params:
  patience: {type: int, default: 3, min: 1, help: Epochs in a row with no improvement that end the run.}
  metric: {type: code, default: auto, help: "In a loop, what should fall, such as -accuracy. auto is the validation loss."}
  monitor: {type: str, default: val_loss, help: "With Lightning, the logged metric to watch."}
  mode: {type: str, default: min, choices: [min, max], help: "With Lightning, whether it should fall or rise."}
steps:
  - option:
      needs: eval_dataset
      patience: $patience
      callback: EarlyStoppingCallback(early_stopping_patience=$patience)
    when: {framework: transformers}
  - option:
      logs: $monitor
      patience: $patience
      callback: EarlyStopping(monitor=$monitor, patience=$patience, mode=$mode)
    when: {framework: lightning}
  - insert:
      new: [best_metric, stale_epochs]
      roles: {validation_loss: $metric}
      unless: stops-early
      code:
        setup: best_metric, stale_epochs = float("inf"), 0
        end-of-epoch: |
          stale_epochs = 0 if $validation_loss < best_metric else stale_epochs + 1
          best_metric = min(best_metric, $validation_loss)
          if stale_epochs >= $patience:
              print(f"Stopping early: no improvement in {stale_epochs} epochs")
              break
    requires: {patience: $patience}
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
          score = torch.nn.functional.mse_loss(model(dev_x), dev_y).item()
    after: |
      import torch

      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
      best_metric, stale_epochs = float("inf"), 0
      for epoch in range(10):
          for x in loader:
              loss = model(x).mean()
              loss.backward()
              optimizer.step()
              optimizer.zero_grad()
          score = torch.nn.functional.mse_loss(model(dev_x), dev_y).item()
          stale_epochs = 0 if score < best_metric else stale_epochs + 1
          best_metric = min(best_metric, score)
          if stale_epochs >= 3:
              print(f"Stopping early: no improvement in {stale_epochs} epochs")
              break
  - name: with the transformers Trainer
    before: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments("out")
      trainer = Trainer(model, args, train_dataset=train, eval_dataset=dev)
      trainer.train()
    after: |
      from transformers import Trainer, TrainingArguments
      from transformers import EarlyStoppingCallback

      args = TrainingArguments("out", eval_strategy="epoch", save_strategy="epoch", load_best_model_at_end=True)
      trainer = Trainer(model, args, train_dataset=train, eval_dataset=dev, callbacks=[EarlyStoppingCallback(early_stopping_patience=3)])
      trainer.train()
  - name: with no validation
    before: |
      import torch

      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
      for epoch in range(10):
          for x in loader:
              loss = model(x).mean()
              loss.backward()
              optimizer.step()
              optimizer.zero_grad()
    refused: --set metric=EXPRESSION
