a model that is made again, with a scheduler:
  recipe: rebuild-optimizer
  shows: not-in-optimizer
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
    # %%
    model = nn.Linear(8, 4, bias=False)
    for step in range(30):
        loss = F.cross_entropy(model(table), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
  holds: loss < 0.3 and scheduler.optimizer is optimizer
a head that is replaced:
  recipe: rebuild-optimizer
  shows: not-in-optimizer
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(8, 10)

        def forward(self, x):
            return self.head(x)

    model = Net()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)  # for the head too
    model.head = nn.Linear(8, 4)
    for step in range(30):
        loss = F.cross_entropy(model(table), labels)
        model.zero_grad()
        loss.backward()
        optimizer.step()
  holds: loss < 0.3
  reads: ["# for the head too"]
an encoder that the optimizer lacks:
  recipe: rebuild-optimizer
  with: {at: "«torch.optim.SGD(head.parameters(), lr=0.1)»", missing: "«nn.Linear(8, 6)»"}
  code: |
    encoder = nn.Sequential(nn.Linear(8, 6), nn.Tanh())
    head = nn.Linear(6, 4)
    optimizer = torch.optim.SGD(head.parameters(), lr=0.1)
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(head(encoder(x)), y).backward()
        optimizer.step()
  holds: len(optimizer.param_groups[0]["params"]) == 4
a loss that is wrapped anew:
  recipe: remove-detach
  shows: no-gradient
  code: |
    def criterion(out, y):
        return torch.tensor(F.cross_entropy(out, y).item(), requires_grad=True)

    loss = fit(nn.Linear(8, 4), criterion)
  holds: loss < 0.2
features that are detached:
  recipe: remove-detach
  with: {at: «out.data»}
  code: |
    head = nn.Linear(4, 4)
    loss = fit(nn.Linear(8, 4), lambda out, y: F.cross_entropy(head(out.data), y), 15)
  holds: loss < 0.3
a forward pass under no_grad:
  recipe: remove-detach
  with: {at: «torch.no_grad()»}
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = nn.Linear(8, 8), nn.Linear(8, 4)

        def forward(self, x):
            with torch.no_grad():
                # features
                x = self.body(x).relu()
            return self.head(x)

    net = Net()
    fit(net, F.cross_entropy, 1)
  holds: net.body.weight.grad is not None
  reads: ["# features"]
an evaluation among the batches:
  recipe: restore-train-mode
  shows: left-in-eval-mode
  code: |
    def train(net, modes):
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        net.train()
        for step, (x, y) in enumerate(loader):
            modes.append(net.training)
            optimizer.zero_grad()
            F.cross_entropy(net(x), y).backward()
            optimizer.step()
            if step % 2 == 0:
                net.eval()
                print(net(table))

    modes = []
    train(nn.Sequential(nn.Dropout(0.5), nn.Linear(8, 4)), modes)
  holds: all(modes)
an evaluation ahead of each step:
  recipe: restore-train-mode
  shows: left-in-eval-mode
  code: |
    model, modes = nn.Sequential(nn.BatchNorm1d(8), nn.Linear(8, 4)), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    def estimate():
        model.train(False)
        return model(table)
    for step in range(4):
        if step % 2 == 0:
            print(estimate())
        optimizer.zero_grad()
        F.cross_entropy(model(table), labels).backward()
        modes.append(model.training)
        optimizer.step()
  holds: all(modes)
a model that comes in evaluation mode:
  recipe: restore-train-mode
  with: {at: «model(x)»}
  code: |
    model = nn.Sequential(nn.Dropout(0.5), nn.Linear(8, 4)).eval()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
  holds: model.training
a step after the batches:
  recipe: step-every-batch
  shows: step-outside-batch-loop
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
        print(epoch)
        # the update
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
  holds: &twelve optimizer.state[model.bias].get("step") == 12
  reads: ["        # the update\n", "\n    print(epoch)"]
a loss and a step after the batches:
  recipe: step-every-batch
  with: {at: «optimizer.step()»}
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for epoch in range(3):
        optimizer.zero_grad()
        for x, y in loader:
            out = model(x)
        loss = F.cross_entropy(out, y)
        loss.backward()
        optimizer.step()
  holds: *twelve
  reads: ["loader:\n        optimizer.zero_grad()"]
a loss that is summed over the epoch:
  recipe: step-every-batch
  with: {at: «optimizer.step()»}
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for epoch in range(3):
        total = 0
        for x, y in loader:
            total += F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        total.backward()
        optimizer.step()
  refused: summed over the batches
a step without its brackets:
  recipe: step-every-batch
  shows: loss-stuck
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step
  holds: *twelve
no step at all:
  recipe: step-every-batch
  shows: loss-stuck
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for epoch in range(3):
        for x, y in loader:
            F.cross_entropy(model(x), y).backward()
            optimizer.zero_grad()
  holds: *twelve
gradients cleared on the model, under a scaler:
  recipe: clear-after-step
  shows: gradients-cleared-before-step
  code: |
    model, scaler = nn.Linear(8, 4), torch.amp.GradScaler("cpu", enabled=False)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for epoch in range(3):
        for x, y in loader:
            scaler.scale(F.cross_entropy(model(x), y)).backward()
            model.zero_grad()
            scaler.step(optimizer)
            scaler.update()
  holds: *twelve
  reads: ["scaler.update()\n        model.zero_grad()"]
gradients cleared once an epoch:
  recipe: clear-gradients
  shows: gradients-not-cleared
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0001)
    for epoch in range(2):
        optimizer.zero_grad()
        for x, y in loader:
            model(x).sum().backward()
            optimizer.step()
  holds: (model.bias.grad == 32).all()
gradients that accumulate and are never cleared:
  recipe: clear-gradients
  shows: gradients-not-cleared
  code: |
    model, seen = nn.Linear(8, 4), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0001)
    for index, (x, y) in enumerate(loader):
        model(x).sum().backward()
        if index % 2 == 1:
            seen.append(model.bias.grad[0].item())
            optimizer.step()
  holds: seen == [64, 64]
an epoch's scheduler, guarded, in a function:
  recipe: step-scheduler-per-epoch
  shows: scheduler-stepped-per-batch
  code: |
    def one_epoch(model, optimizer, scheduler=None):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            if scheduler is not None:
                scheduler.step()
        return model

    model = nn.Linear(8, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    decay = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4])
    for epoch in range(5):
        one_epoch(model, optimizer, decay)
  holds: decay.last_epoch == 5
an epoch's scheduler in a function for one batch:
  recipe: step-scheduler-per-epoch
  shows: scheduler-stepped-per-batch
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    decay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    def learn(x, y):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        decay.step()
    # %%
    for epoch in range(5):
        for x, y in loader:
            learn(x, y)
  holds: decay.last_epoch == 5
a warmup that is never stepped:
  recipe: step-scheduler
  shows: scheduler-not-stepped
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    warmup = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, step / 10))
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
  holds: warmup.last_epoch == 12
a decay by epochs that is never stepped:
  recipe: step-scheduler
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    decay = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
  holds: decay.last_epoch == 3
a cycle that is stepped once an epoch:
  recipe: step-scheduler
  with: {at: "2:3"}
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=12)
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        cycle.step()
  holds: cycle.last_epoch == 12
half weights under Adam:
  recipe: set-adam-eps
  shows: fp16-adam-eps
  code: |
    loader = DataLoader(TensorDataset(table.half() * torch.eye(8)[0].half(), labels), batch_size=32)
    loss = fit(nn.Linear(8, 4).half(), F.cross_entropy, 1)
  holds: loss == loss
