# The real Trainer. Its label smoothing is its own code, which a recording does not see.
defaults:
  only: &all [fix-stuck-loss, set-lr, clip-grad-norm, warmup, cosine-decay, inspect]
  code: |
    TINY_BERT
    args = hf.TrainingArguments("out", per_device_train_batch_size=4, **quiet)
    hf.Trainer(bert, args, train_dataset=rows).train()
ratio-and-accumulation:
  only: *all
  code: |
    TINY_BERT
    settings = {"learning_rate": 1e-4, "warmup_steps": 0.1, "lr_scheduler_type": "cosine"}
    args = hf.Seq2SeqTrainingArguments(
        "out", max_steps=20, per_device_train_batch_size=2, gradient_accumulation_steps=2,
        max_grad_norm=0, **settings, **quiet
    )
    hf.Seq2SeqTrainer(model=bert, args=args, train_dataset=rows).train()
changed-after-it-is-built:
  only: &together [fix-stuck-loss, inspect]
  code: |
    TINY_BERT
    args = hf.TrainingArguments("out", learning_rate=1e-5, max_steps=20, **quiet)
    args.learning_rate = 2e-4
    trainer = hf.Trainer(bert, args, train_dataset=rows)
    trainer.args.max_grad_norm = 0.3
    trainer.train()
constant-ignores-its-warmup:
  only: [warmup, inspect]
  code: |
    TINY_BERT
    args = hf.TrainingArguments("out", max_steps=20, warmup_steps=3, lr_scheduler_type="constant", **quiet)
    hf.Trainer(bert, args, train_dataset=rows).train()
floor-as-a-rate:
  only: *together
  code: |
    TINY_BERT
    args = hf.TrainingArguments(
        "out", max_steps=20, lr_scheduler_type="cosine_with_min_lr", lr_scheduler_kwargs={"min_lr": 1e-6}, **quiet
    )
    hf.Trainer(bert, args, train_dataset=rows).train()
own-optimizer:
  only: *together
  code: |
    TINY_BERT
    optimizer = optim.AdamW(bert.parameters(), lr=1e-3)
    args = hf.TrainingArguments("out", learning_rate=1e-5, max_steps=20, **quiet)
    hf.Trainer(bert, args, train_dataset=rows, optimizers=(optimizer, None)).train()
own-optimizer-and-scheduler:
  only: *together
  code: |
    TINY_BERT
    optimizer = optim.AdamW(bert.parameters(), lr=1e-3)
    scheduler = hf.get_linear_schedule_with_warmup(optimizer, 2, 20)
    args = hf.TrainingArguments("out", max_steps=20, **quiet)
    hf.Trainer(bert, args, train_dataset=rows, optimizers=(optimizer, scheduler)).train()
subclass-builds-the-optimizer:
  only: *together
  code: |
    TINY_BERT
    class Custom(hf.Trainer):
        def create_optimizer(self, *args):
            self.optimizer = optim.SGD(self.model.parameters(), lr=0.01)
            return self.optimizer
    Custom(bert, hf.TrainingArguments("out", max_steps=20, **quiet), train_dataset=rows).train()
subclass-computes-the-loss:
  only: [fix-stuck-loss, label-smoothing, inspect]
  code: |
    TINY_BERT
    class Weighted(hf.Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
            labels = inputs.pop("labels")
            outputs = model(**inputs)
            loss = nn.CrossEntropyLoss(label_smoothing=0.1)(outputs.logits, labels)
            return (loss, outputs) if return_outputs else loss
    Weighted(bert, hf.TrainingArguments("out", max_steps=20, **quiet), train_dataset=rows).train()
