# The real Lightning.
hyperparameters:
  patched_twice: true
  code: |
    import pytorch_lightning as pl
    class Lit(pl.LightningModule):
        def __init__(self, lr=1e-3, smoothing=0.1):
            super().__init__()
            self.save_hyperparameters()
            self.net = nn.Linear(6, 3)
        def training_step(self, batch, index):
            return F.cross_entropy(self.net(batch[0]), batch[1], label_smoothing=self.hparams.smoothing)
        def configure_optimizers(self):
            return optim.Adam(self.parameters(), lr=self.hparams["lr"])
    trainer = pl.Trainer(max_epochs=3, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer.fit(Lit(lr=2e-3), loader)
two-lists-stepped-each-epoch: |
  LIGHTNING_MODULE
  class Lit(Base):
      def configure_optimizers(self):
          optimizer = optim.SGD(self.parameters(), lr=1e-3)
          scheduler = optim.lr_scheduler.MultiStepLR(optimizer, [1, 2])
          return [optimizer], [scheduler]
  L.Trainer(max_epochs=3, gradient_clip_val=2, **quiet).fit(Lit(), loader)
one-cycle-in-a-dict:
  unknown: [warmup_steps]
  code: |
    LIGHTNING_MODULE
    class Lit(Base):
        def configure_optimizers(self):
            optimizer = optim.AdamW(self.parameters(), lr=1e-4)
            cycle = optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=self.trainer.estimated_stepping_batches)
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}
    L.Trainer(max_epochs=6, accumulate_grad_batches=3, **quiet).fit(Lit(), loader)
plateau-with-a-monitor:
  only: [fix-stuck-loss]
  code: |
    LIGHTNING_MODULE
    class Lit(Base):
        def on_train_epoch_end(self):
            self.log("score", 1.0)
        def configure_optimizers(self):
            optimizer = optim.Adam(self.parameters())
            plateau = optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
            return {"optimizer": optimizer, "lr_scheduler": plateau, "monitor": "score"}
    L.Trainer(max_steps=25, **quiet).fit(Lit(), loader)
data-module-and-a-limit:
  unknown: [total_steps]
  only: &together [fix-stuck-loss, inspect]
  code: |
    LIGHTNING_MODULE
    class Data(L.LightningDataModule):
        def train_dataloader(self):
            return DataLoader(dataset, batch_size=2)
    class Lit(Base):
        def configure_optimizers(self):
            return optim.Adam(self.parameters(), 1e-3)
    L.Trainer(max_epochs=3, limit_train_batches=0.4, **quiet).fit(Lit(), datamodule=Data())
scheduler-stepped-in-a-hook:
  refuses: [fix-stuck-loss]
  unknown: [warmup_steps, schedule]
  only: *together
  code: |
    LIGHTNING_MODULE
    class Lit(Base):
        def configure_optimizers(self):
            optimizer = optim.Adam(self.parameters(), 1e-3)
            self.schedule = optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4))
            return optimizer
        def optimizer_step(self, *args, **kwargs):
            super().optimizer_step(*args, **kwargs)
            self.schedule.step()
    L.Trainer(max_epochs=3, **quiet).fit(Lit(), loader)
rate-written-in-a-hook:
  refuses: [fix-stuck-loss]
  unknown: [lr, warmup_steps, schedule]
  only: *together
  code: |
    LIGHTNING_MODULE
    class Lit(Base):
        def configure_optimizers(self):
            return optim.Adam(self.parameters(), 0.1)
        def on_train_batch_start(self, batch, index):
            for group in self.trainer.optimizers[0].param_groups:
                group["lr"] = 1e-3 * min(1, (self.global_step + 1) / 4)
    L.Trainer(max_epochs=3, **quiet).fit(Lit(), loader)
manual-optimization:
  refuses: [fix-stuck-loss]
  only: *together
  code: |
    LIGHTNING_MODULE
    class Lit(Base):
        def __init__(self):
            super().__init__()
            self.automatic_optimization = False
        def training_step(self, batch, index):
            opt = self.optimizers()
            opt.zero_grad()
            self.manual_backward(F.cross_entropy(self.net(batch[0]), batch[1]))
            opt.step()
        def configure_optimizers(self):
            return optim.Adam(self.parameters(), 1e-3)
    L.Trainer(max_epochs=3, **quiet).fit(Lit(), loader)
