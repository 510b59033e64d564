description: >-
  Mend a loss that will not fall: a sound peak rate, gradient clipping, no label smoothing,
  and warmup followed by cosine decay.
params:
  lr:
    type: float
    default: auto
    above: 0
    help: >-
      Peak learning rate. `auto` raises a low Adam rate to 3e-4 for a model made from
      scratch, lowers an implausible one, and keeps any other.
  max_grad_norm: {type: float, default: 1.0, above: 0, help: Largest norm of all gradients together.}
  warmup_steps:
    type: int
    default: auto
    min: 0
    help: Optimizer steps of warmup. `auto` keeps a sound one, else takes a tenth, up to 2000.
  label_smoothing: {type: float, default: 0.0, min: 0, below: 1, help: Amount of smoothing; 0 is none.}
  min_lr_ratio: {type: float, default: 0.1, min: 0, max: 1, help: Final rate as a share of the peak.}
  total_steps:
    type: int
    default: auto
    min: 1
    help: Optimizer steps in the whole run. `auto` works them out from the loop or the data set.
  total_tokens:
    type: int
    default: auto
    min: 1
    help: Tokens in one epoch, for a stream with no length. Give this or `total_steps`.
  seq_len:
    type: int
    default: auto
    min: 1
    help: Tokens in one sample, to turn tokens into steps. `auto` traces it from the data set.
steps:
  - caution:
      except:
        - lr-zero
        - warmup-longer-than-run
        - clip-before-unscale
        - scheduler-not-stepped
        - scheduler-stepped-per-batch
  - use: set-lr
    with: {lr: $lr}
  - use: clip-grad-norm
    with: {max_grad_norm: $max_grad_norm}
  - use: label-smoothing
    with: {label_smoothing: $label_smoothing}
  - use: cosine-decay
    with:
      min_lr_ratio: $min_lr_ratio
      total_steps: $total_steps
      total_tokens: $total_tokens
      seq_len: $seq_len
  - use: warmup
    with: {warmup_steps: $warmup_steps}
examples:
  - with: {lr: 3e-4, warmup_steps: 2000}
    before: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments(
          "out",
          learning_rate=1e-4,
          max_grad_norm=5.0,
          label_smoothing_factor=0.05,
          warmup_steps=10,
          lr_scheduler_type="linear",
      )
      Trainer(model, args, train_dataset=dataset).train()
    after: |
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments(
          "out",
          learning_rate=3e-4,
          max_grad_norm=1.0,
          label_smoothing_factor=0.0,
          warmup_steps=2000,
          lr_scheduler_type="cosine_with_min_lr",
          lr_scheduler_kwargs={"min_lr_rate": 0.1},
      )
      Trainer(model, args, train_dataset=dataset).train()
