# Classes, several runs, and several optimizers.
trainer-class:
  patched_twice: true
  code: |
    class Trainer:
        def __init__(self, model, loader, lr=1e-3):
            self.model, self.loader = model, loader
            self.optimizer = optim.AdamW(self.model.parameters(), lr=lr)
            self.criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
        def _run_batch(self, x, y):
            self.optimizer.zero_grad()
            self.criterion(self.model(x), y).backward()
            self.optimizer.step()
        def _run_epoch(self):
            for x, y in self.loader:
                self._run_batch(x, y)
        def fit(self, epochs):
            for epoch in range(epochs):
                self._run_epoch()
    # %%
    Trainer(model, loader).fit(3)
fitter-with-a-scheduler-class: |
  class Config:
      n_epochs, lr = 3, 2e-4
      step_scheduler, validation_scheduler = False, True
      SchedulerClass = torch.optim.lr_scheduler.StepLR
      scheduler_params = dict(step_size=1, gamma=0.5)
  class Fitter:
      def __init__(self, model, config):
          self.model, self.config = model, config
          self.optimizer = optim.AdamW(model.parameters(), lr=config.lr)
          self.scheduler = config.SchedulerClass(self.optimizer, **config.scheduler_params)
      def fit(self, train_loader):
          for e in range(self.config.n_epochs):
              self.train_one_epoch(train_loader)
              if self.config.validation_scheduler:
                  self.scheduler.step()
              torch.save(self.scheduler.state_dict(), "last.bin")
      def train_one_epoch(self, train_loader):
          for x, y in train_loader:
              self.optimizer.zero_grad()
              F.cross_entropy(self.model(x), y).backward()
              self.optimizer.step()
              if self.config.step_scheduler:
                  self.scheduler.step()
  Fitter(model, Config).fit(loader)
model-owns-its-optimizer: |
  class Classifier(nn.Module):
      def __init__(self):
          super().__init__()
          self.net = nn.Linear(6, 3)
          self.optimiser = optim.SGD(self.parameters(), lr=0.01)
      def learn(self, x, y):
          self.optimiser.zero_grad()
          F.cross_entropy(self.net(x), y).backward()
          self.optimiser.step()
  net = Classifier()
  for epoch in range(3):
      for x, y in loader:
          net.learn(x, y)
k-fold:
  unknown: [total_steps]
  code: |
    def train_fn(loader, model, optimizer):
        for x, y in loader:
            UPDATE
    def run_fold(fold):
        keep = torch.arange(40) % 4 != fold
        train_loader = DataLoader(TensorDataset(X[keep], Y[keep]), batch_size=3)
        model = nn.Linear(6, 3)
        optimizer = optim.Adam(model.parameters(), lr=1e-3)
        for epoch in range(3):
            train_fn(train_loader, model, optimizer)
    for fold in range(2):
        run_fold(fold)
one-function-two-lengths:
  run: all
  code: |
    def fit(model, optimizer, epochs):
        for epoch in range(epochs):
            for x, y in loader:
                UPDATE
    fit(model, optim.Adam(model.parameters(), lr=1e-3), 2)
    other = nn.Linear(6, 3)
    fit(other, optim.SGD(other.parameters(), lr=1e-2), 3)
second-call-of-one-function:
  refuses: [fix-stuck-loss, clip-grad-norm, label-smoothing, warmup, cosine-decay]
  run: 2
  code: |
    def fit(model, lr=1e-3):
        optimizer = optim.Adam(model.parameters(), lr=lr)
        EACH_BATCH
    fit(model)
    fit(nn.Linear(6, 3))
first-of-two-sharing-names:
  refuses: [fix-stuck-loss, label-smoothing]
  run: 1
  code: |
    LR = 1e-3
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    optimizer = optim.Adam(model.parameters(), lr=LR)
    scheduler = optim.lr_scheduler.StepLR(optimizer, 1)
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        scheduler.step()
    # %%
    optimizer = optim.SGD(model.parameters(), lr=LR)
    for x, y in loader:
        optimizer.zero_grad()
        criterion(model(x), y).backward()
        optimizer.step()
encoder-and-decoder-optimizers:
  together: true
  code: |
    def train(x, y, encoder_optimizer, decoder_optimizer):
        encoder_optimizer.zero_grad()
        decoder_optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        encoder_optimizer.step()
        decoder_optimizer.step()
    def train_iters(encoder, decoder, n_iters, learning_rate=0.001):
        encoder_optimizer = optim.Adam(encoder.parameters(), lr=learning_rate)
        decoder_optimizer = optim.Adam(decoder.parameters(), lr=learning_rate * 5)
        for it in range(1, n_iters + 1):
            train(X, Y, encoder_optimizer, decoder_optimizer)
    train_iters(model[0], model[1], 30)
list-of-optimizers:
  together: true
  code: |
    optimizers = [
        optim.Muon([layer.weight for layer in (model[0], model[1])], lr=0.02),
        optim.AdamW([model[0].bias, model[1].bias], lr=2e-3),
    ]
    schedulers = [optim.lr_scheduler.LambdaLR(each, lambda step: 1 - step / 30) for each in optimizers]
    for step in range(30):
        F.cross_entropy(model(X), Y).backward()
        for opt, sched in zip(optimizers, schedulers):
            opt.step()
            sched.step()
        model.zero_grad(set_to_none=True)
adversaries:
  refuses: [label-smoothing]
  together: true
  code: |
    G, D = nn.Linear(6, 6), nn.Linear(6, 1)
    lr, bce = 2e-4, nn.BCEWithLogitsLoss()
    opt_g = optim.Adam(G.parameters(), lr=lr, betas=(0.5, 0.999))
    opt_d = optim.Adam(D.parameters(), lr=lr, betas=(0.5, 0.999))
    for epoch in range(3):
        for x, _ in loader:
            fake = G(x)
            opt_d.zero_grad()
            bce(D(x), torch.ones(4, 1)).backward()
            bce(D(fake.detach()), torch.zeros(4, 1)).backward()
            opt_d.step()
            opt_g.zero_grad()
            bce(D(fake), torch.ones(4, 1)).backward()
            opt_g.step()
critic-steps-more-often:
  together: true
  only: [cosine-decay, warmup]
  code: |
    G, D = nn.Linear(6, 6), nn.Linear(6, 1)
    opt_g, opt_d = optim.Adam(G.parameters(), 1e-4), optim.Adam(D.parameters(), 1e-4)
    for it in range(20):
        for _ in range(2):
            opt_d.zero_grad()
            (D(G(X).detach()) - D(X)).mean().backward()
            opt_d.step()
        opt_g.zero_grad()
        (-D(G(X))).mean().backward()
        opt_g.step()
compiled-and-parallel:
  only: [fix-stuck-loss, inspect]
  code: |
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    model = nn.DataParallel(torch.compile(model, disable=True))
    EACH_BATCH
model-name-is-shadowed:
  only: [fix-stuck-loss, clip-grad-norm]
  code: |
    net = nn.Linear(6, 3)
    optimizer = optim.AdamW(net.parameters(), lr=1e-3)
    def train(student, net):
        for epoch in range(3):
            for x, y in loader:
                optimizer.zero_grad()
                F.cross_entropy(student(x), net(x).argmax(1)).backward()
                optimizer.step()
    train(net, model)
setdefault-under-fire:
  libraries: {fire.py: "def Fire(main):\n    main()\n"}
  only: [fix-stuck-loss, set-lr, inspect]
  code: |
    import fire
    def main(**args):
        args.setdefault("lr", 2e-3)
        args.setdefault("steps", 30)
        optimizer = optim.AdamW(model.parameters(), lr=args["lr"])
        x, y = X, Y
        for step in range(args["steps"]):
            UPDATE
    if __name__ == "__main__":
        fire.Fire(main)
an-optimizer-class-of-the-files-own: |
  class Signum(optim.Optimizer):
      def __init__(self, params, lr=0.1):
          super().__init__(params, {"lr": lr})
      @torch.no_grad()
      def step(self):
          for group in self.param_groups:
              for p in group["params"]:
                  p.sub_(p.grad.sign(), alpha=group["lr"])
  optimizer = Signum(model.parameters(), lr=1e-3)
  EACH_BATCH
a-list-of-optimizers-on-one-loss:
  together: true
  code: |
    first = optim.Adam(model[0].parameters(), lr=1e-3)
    second = optim.SGD(model[1].parameters(), lr=2e-3)
    for epoch in range(3):
        for x, y in loader:
            model.zero_grad()
            F.cross_entropy(model(x), y).backward()
            for each in (first, second):
                each.step()
gradients-averaged-by-hand:
  only: [clip-grad-norm]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    parts = int(torch.tensor(2) ** 1)
    for x, y in loader:
        optimizer.zero_grad()
        for _ in range(parts):
            F.cross_entropy(model(x), y).backward()
        for p in model.parameters():
            p.grad /= parts
        optimizer.step()
