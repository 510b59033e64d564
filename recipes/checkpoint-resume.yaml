description: >-
  Save the run's state as it goes, and carry on from it after a break. The file holds the model,
  optimizer, scheduler, scaler, position, random state and the loop's own variables.
params:
  path: {type: str, default: auto, help: "The file, or a trainer's folder. auto is named after the notebook."}
  every: {type: int, default: 100, min: 1, help: "Where it does not save by epochs, the steps between saves."}
steps:
  - checkpoint: {path: $path, every: $every}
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
      import os
      import torch

      model = Net()
      optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

      checkpoint_path = "example.checkpoint.pt"
      start_epoch = 0
      if os.path.exists(checkpoint_path):
          saved = torch.load(checkpoint_path, map_location="cpu", weights_only=False)
          model.load_state_dict(saved["model"])
          optimizer.load_state_dict(saved["optimizer"])
          torch.set_rng_state(saved["rng"])
          torch.cuda.set_rng_state_all(saved["cuda_rng"][: torch.cuda.device_count()])
          start_epoch = saved["start_epoch"]
          print(f"Resuming from {checkpoint_path}. Delete it to start afresh.")

      for epoch in range(start_epoch, 10):
          for x in loader:
              loss = model(x).mean()
              loss.backward()
              optimizer.step()
              optimizer.zero_grad()
          state = {
              "model": model.state_dict(),
              "optimizer": optimizer.state_dict(),
              "rng": torch.get_rng_state(),
              "cuda_rng": torch.cuda.get_rng_state_all(),
              "start_epoch": epoch + 1,
          }
          torch.save(state, f"{checkpoint_path}.tmp")
          os.replace(f"{checkpoint_path}.tmp", checkpoint_path)  # so that it is always whole
  - name: with the transformers Trainer
    before: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments("out")
      trainer = Trainer(model, args, train_dataset=train, eval_dataset=dev)
      trainer.train()
    after: |
      from transformers import Trainer, TrainingArguments
      from transformers.trainer_utils import get_last_checkpoint

      args = TrainingArguments("out/example", save_steps=100, save_total_limit=2)
      trainer = Trainer(model, args, train_dataset=train, eval_dataset=dev)
      trainer.train(resume_from_checkpoint=get_last_checkpoint(trainer.args.output_dir))
  - name: with Lightning
    before: |
      import lightning as L

      trainer = L.Trainer(max_epochs=10)
      trainer.fit(module, loader)
    after: |
      import lightning as L
      from lightning.pytorch.callbacks import ModelCheckpoint

      trainer = L.Trainer(max_epochs=10, callbacks=[ModelCheckpoint(dirpath="checkpoints/example", save_last=True)])
      trainer.fit(module, loader, ckpt_path="last")
