description: Require some warmup. A run that has enough is left alone.
params:
  min_warmup_steps: {type: int, default: 1, min: 1, help: Shortest warmup that is allowed.}
  warmup_steps:
    type: int
    default: auto
    min: 1
    help: Warmup for a run that has too little. `auto` keeps a sound one, else takes a tenth, up to 2000.
steps:
  - set:
      warmup_steps: {at_least: $min_warmup_steps, otherwise: $warmup_steps}
examples:
  - before: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments(
          "out",
          max_steps=5000,
          warmup_steps=0,
      )
      Trainer(model, args, train_dataset=dataset).train()
    after: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments(
          "out",
          max_steps=5000,
          warmup_steps=500,
      )
      Trainer(model, args, train_dataset=dataset).train()
  - name: a short warmup stays
    before: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments(
          "out",
          warmup_steps=10,
      )
      Trainer(model, args, train_dataset=dataset).train()
