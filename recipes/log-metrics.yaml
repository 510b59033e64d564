description: Append each optimizer step's number, loss and learning rate to a JSON Lines file.
params:
  path: {type: str, default: metrics.jsonl, help: The file to append to.}
steps:
  - refuse: |
      Lightning has its own loggers, and none writes JSON Lines.
      Pass logger=CSVLogger("logs") to the Trainer for a table of what the module logs.
    when: {framework: lightning}
  - insert:
      at: end
      imports: import json
      new: metrics_file
      code: |
        with open($path, "a") as metrics_file:
            metrics_file.writelines(json.dumps(entry) + "\n" for entry in $trainer.state.log_history)
    requires: {free-file: $path}
    when: {framework: transformers}
  - insert:
      imports: [import itertools, import json]
      new: [write_metrics, step_numbers]
      code:
        definitions: |
          def write_metrics(path, step, loss, groups):
              entry = {"step": step, "loss": loss.item(), "lr": max(float(g["lr"]) for g in groups)}
              with open(path, "a") as file:
                  file.write(json.dumps(entry) + "\n")
        setup: step_numbers = itertools.count(1)
        before-step: write_metrics($path, next(step_numbers), $batch_loss, $groups)
    requires: {free-file: $path, run: scalar-loss}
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
      import itertools
      import json
      import torch

      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)


      def write_metrics(path, step, loss, groups):
          entry = {"step": step, "loss": loss.item(), "lr": max(float(g["lr"]) for g in groups)}
          with open(path, "a") as file:
              file.write(json.dumps(entry) + "\n")


      step_numbers = itertools.count(1)
      for epoch in range(10):
          for x in loader:
              loss = model(x).mean()
              loss.backward()
              write_metrics("metrics.jsonl", next(step_numbers), loss, optimizer.param_groups)
              optimizer.step()
              optimizer.zero_grad()
  - name: with the transformers Trainer
    before: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments("out")
      trainer = Trainer(model, args, train_dataset=train, eval_dataset=dev)
      trainer.train()
    after: |
      import json
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments("out")
      trainer = Trainer(model, args, train_dataset=train, eval_dataset=dev)
      trainer.train()

      with open("metrics.jsonl", "a") as metrics_file:
          metrics_file.writelines(json.dumps(entry) + "\n" for entry in trainer.state.log_history)
  - name: with Lightning
    before: |
      import lightning as L

      trainer = L.Trainer(max_epochs=10)
      trainer.fit(module, loader)
    refused: none writes JSON Lines
