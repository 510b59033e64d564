a softmax under Lightning:
  recipe: drop-output-activation
  shows: softmax-before-cross-entropy
  code: |
    import lightning as L
    class Lit(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Sequential(nn.Linear(8, 4), nn.Softmax(dim=1))
            self.criterion = nn.CrossEntropyLoss()

        def forward(self, x):
            return self.net(x)

        def training_step(self, batch, index):
            x, y = batch
            return self.criterion(self(x), y)

        def validation_step(self, batch, index):
            out = self(batch[0])
            self.held_out, self.top = self.criterion(out, batch[1]), out.max()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0.05)

    lit = Lit()
    L.Trainer(max_epochs=8, barebones=True, accelerator="cpu").fit(lit, loader, loader)
  holds: lit.held_out < 0.2
  same: lit.top
an epoch's scheduler under Lightning:
  recipe: step-scheduler-per-epoch
  shows: scheduler-stepped-per-batch
  code: |
    import lightning as L
    class Lit(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Linear(8, 4)

        def training_step(self, batch, index):
            return F.cross_entropy(self.net(batch[0]), batch[1])

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters(), lr=0.05)
            decay = torch.optim.lr_scheduler.StepLR(optimizer, 2)
            return [optimizer], [{"scheduler": decay, "interval": "step"}]

    lit = Lit()
    L.Trainer(max_epochs=4, barebones=True, accelerator="cpu").fit(lit, loader)
  holds: lit.lr_schedulers().last_epoch == 4
a cycle that Lightning steps once an epoch:
  recipe: step-scheduler
  with: {at: "2:12"}
  code: |
    import lightning as L
    class Lit(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Linear(8, 4)

        def training_step(self, batch, index):
            return F.cross_entropy(self.net(batch[0]), batch[1])

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters(), lr=0.05)
            cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=16)
            return {"optimizer": optimizer, "lr_scheduler": cycle}

    lit = Lit()
    L.Trainer(max_epochs=4, barebones=True, accelerator="cpu").fit(lit, loader)
  holds: lit.lr_schedulers().last_epoch == 16
a module that Lightning gets in evaluation mode:
  recipe: restore-train-mode
  with: {at: «lit.eval()»}
  code: |
    import lightning as L
    class Lit(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Linear(8, 4)

        def training_step(self, batch, index):
            self.mode = self.net.training
            return F.cross_entropy(self.net(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0.05)

    lit = Lit()
    lit.eval()
    L.Trainer(max_epochs=1, barebones=True, accelerator="cpu").fit(lit, loader)
  holds: lit.mode
a softmax in a Trainer's model:
  recipe: drop-output-activation
  shows: softmax-before-cross-entropy
  code: |
    from transformers import Trainer, TrainingArguments
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(8, 4)

        def forward(self, x, labels=None):
            out = F.softmax(self.fc(x), dim=-1)
            loss = nn.CrossEntropyLoss()(out, labels) if labels is not None else None
            return {"loss": loss, "logits": out}

    net, rows = Net(), [{"x": x, "labels": y} for x, y in zip(table, labels)]
    arguments = TrainingArguments("out", learning_rate=0.1, use_cpu=True, report_to="none", save_strategy="no")
    Trainer(net, arguments, train_dataset=rows).train()
  holds: net(table, labels)["loss"] < 0.3 and net(table)["logits"].min() >= 0
labels shifted for a Trainer:
  recipe: unshift-labels
  shows: labels-shifted-twice
  code: |
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
    model = GPT2LMHeadModel(GPT2Config(vocab_size=7, n_embd=16, n_layer=1, n_head=1))
    rows = [{"input_ids": ids[:-1], "labels": ids[1:]} for ids in text.view(50, 8)]
    arguments = TrainingArguments("out", learning_rate=0.02, max_steps=40, use_cpu=True, report_to="none", save_strategy="no")
    Trainer(model, arguments, train_dataset=rows).train()
  holds: (model.eval()(text[None, :6]).logits.argmax(-1) == text[1:7]).all()
gradients cleared early under accelerate:
  recipe: clear-after-step
  shows: gradients-cleared-before-step
  code: |
    from accelerate import Accelerator
    accelerator, model = Accelerator(cpu=True), nn.Linear(8, 4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    model, optimizer, batches = accelerator.prepare(model, optimizer, loader)
    for epoch in range(8):
        for x, y in batches:
            with accelerator.accumulate(model):
                loss = F.cross_entropy(model(x), y)
                accelerator.backward(loss)
                optimizer.zero_grad()
                optimizer.step()
  holds: loss < 0.2
gradients cleared early under manual optimization:
  recipe: clear-after-step
  with: {at: «opt.zero_grad()»}
  code: |
    import lightning as L
    class Lit(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.automatic_optimization = nn.Linear(8, 4), False

        def training_step(self, batch, index):
            opt = self.optimizers()
            self.loss = F.cross_entropy(self.net(batch[0]), batch[1])
            self.manual_backward(self.loss)
            opt.zero_grad()
            opt.step()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0.05)

    lit = Lit()
    L.Trainer(max_epochs=8, barebones=True, accelerator="cpu").fit(lit, loader)
  holds: lit.loss < 0.3
an encoder under a causal head:
  recipe: causal-mask
  code: |
    from transformers import BertConfig, BertLMHeadModel
    config = BertConfig(vocab_size=7, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, initializer_range=0.5)
    model = BertLMHeadModel(config).eval()
    loader = [(text[None, :8], text[None, :8])]
    fit(model, lambda out, y: out.logits.mean(), 1)
  holds: torch.allclose(model(text[None, :8]).logits[0, 0], model(text[None, :2]).logits[0, 0], atol=1e-4)
