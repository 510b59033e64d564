description: Raise the learning rate linearly to its peak over the first optimizer steps.
params:
  warmup_steps:
    type: int
    default: auto
    min: 0
    help: Optimizer steps of warmup. `auto` keeps a sound one, else takes a tenth, up to 2000.
steps:
  - set: {warmup_steps: $warmup_steps}
examples:
  - with: {warmup_steps: 500}
    before: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments(
          "out",
          warmup_steps=10,
      )
      Trainer(model, args, train_dataset=dataset).train()
    after: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments(
          "out",
          warmup_steps=500,
      )
      Trainer(model, args, train_dataset=dataset).train()
