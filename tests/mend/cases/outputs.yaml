softmax last in a Sequential:
  recipe: drop-output-activation
  shows: softmax-before-cross-entropy
  code: |
    model = nn.Sequential(
        nn.Linear(8, 4),
        nn.Softmax(dim=1),  # to probabilities
    )
    loss = fit(model, nn.CrossEntropyLoss())
    sure = model(table).max(1).values
    _, best = torch.max(model(table), 1)
    def predict(rows):
        return model(rows)[:, 0]
  holds: loss < 0.2
  same: sure, best, predict(table)
  reads: ["torch.max(model(table), 1)"]
softmax layer of a module, read in the loop:
  recipe: drop-output-activation
  shows: softmax-before-cross-entropy
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(8, 4)
            self.squash = nn.Softmax(-1)

        def forward(self, x):
            x = self.fc(x)
            x = self.squash(x)
            return x, None
    # %%
    net, seen = Net(), []
    optimizer = torch.optim.Adam(net.parameters(), lr=0.05)
    for step in range(30):
        out, _ = net(table)
        loss = F.cross_entropy(input=out.view(-1, 4), target=labels)
        seen.append(out.detach().amax())
        hits = (out.argmax(1) == labels).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        out, _ = net(table)
  holds: loss < 0.2 and not hasattr(net, "squash")
  same: seen[-1], hits, out.argmax(1)
softmax in the loop, under a name:
  recipe: drop-output-activation
  shows: softmax-before-cross-entropy
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for step in range(30):
        logits = model(table)
        probs = logits.softmax(1)
        loss = F.cross_entropy(probs, labels)
        top = probs.max()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
  holds: loss < 0.2
  same: top
  reads: ["F.cross_entropy(logits, labels)"]
softmax in a module that a Sequential ends with:
  recipe: drop-output-activation
  shows: softmax-before-cross-entropy
  code: |
    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(8, 4)

        def forward(self, x):
            return F.softmax(self.fc(x), 1)

    model = nn.Sequential(nn.Identity(), Head())
    loss = fit(model, F.cross_entropy)
    shares = model(table)
  holds: loss < 0.2
  same: shares
softmax appended, with an index from the end:
  recipe: drop-output-activation
  shows: softmax-before-cross-entropy
  code: |
    layers = [nn.Linear(8, 4)]
    layers.append(nn.Softmax(dim=1))
    model = nn.Sequential(*layers)
    loss = fit(model, F.cross_entropy)
    bias = model[-2].bias
  holds: loss < 0.2
  same: bias
softmax in an OrderedDict:
  recipe: drop-output-activation
  shows: softmax-before-cross-entropy
  code: |
    from collections import OrderedDict
    model = nn.Sequential(OrderedDict([("fc", nn.Linear(8, 4)), ("out", nn.Softmax(dim=1))]))
    loss = fit(model, F.cross_entropy)
  holds: loss < 0.2
softmax added by name:
  recipe: drop-output-activation
  with: {at: «nn.Softmax(1)»}
  shows: softmax-before-cross-entropy
  code: |
    model = nn.Sequential()
    model.add_module("fc", nn.Linear(8, 4))
    model.add_module("out", nn.Softmax(1))
    loss = fit(model, F.cross_entropy)
  holds: loss < 0.2
softmax of a model that works out its own loss:
  recipe: drop-output-activation
  shows: softmax-before-cross-entropy
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(8, 4)

        def forward(self, x, y=None):
            out = torch.softmax(self.fc(x), dim=-1)
            if y is None:
                return out
            return {"loss": F.cross_entropy(out, y), "out": out}

    net = Net()
    optimizer = torch.optim.Adam(net.parameters(), lr=0.05)
    for step in range(30):
        loss = net(table, labels)["loss"]
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
  holds: loss < 0.2
  same: net(table), net(table, labels)["out"]
sigmoid with thresholds on both scales:
  recipe: drop-output-activation
  shows: sigmoid-before-bce-with-logits
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(8, 1), nn.Sigmoid())

        def forward(self, x):
            return self.body(x).squeeze(1)

    def share(out, y):
        return ((out > 0.5) == y).float().mean()

    net, criterion = Net(), nn.BCEWithLogitsLoss()
    loss = fit(net, lambda out, y: criterion(out, (y > 1).float()))
    with torch.no_grad():
        right = share(net(table), labels > 1)
        rounded = net.forward(table).round()
        by_sign = ((net(table) > 0) == (labels > 1)).float().mean()
  holds: loss < 0.2 and right == 1 and by_sign == 1
  same: right, rounded
relu from a loop over the layers:
  recipe: drop-output-activation
  with: {at: «F.relu(layer(x))»}
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList([nn.Linear(8, 16), nn.Linear(16, 4)])

        def forward(self, x):
            for layer in self.layers:
                x = F.relu(layer(x))
            return x

    net = Net()
    fit(net, F.cross_entropy)
  holds: net(table).min() < 0
  reads: ["x = F.relu(layer(x))", "x = self.layers[-1](x)"]
relu from a loop that builds the layers:
  recipe: drop-output-activation
  with: {at: «nn.ReLU()»}
  shows: relu-on-output
  code: |
    sizes, layers = [8, 16, 4], []
    for a, b in zip(sizes, sizes[1:]):
        layers += [nn.Linear(a, b), nn.ReLU()]
    model = nn.Sequential(*layers)
    fit(model, F.cross_entropy)
  holds: model(table).min() < 0 and len(model) == 3
relu from a block that every layer uses:
  recipe: drop-output-activation
  with: {at: «nn.ReLU()»}
  shows: relu-on-output
  code: |
    def block(a, b):
        return nn.Sequential(nn.Linear(a, b), nn.ReLU())

    model = nn.Sequential(block(8, 16), block(16, 4))
    fit(model, F.cross_entropy)
  holds: model(table).min() < 0 and len(model[0]) == 2
relu of a shared layer, named by its line:
  recipe: drop-output-activation
  with: {at: "2:7"}
  shows: relu-on-output
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.act = nn.Linear(8, 16), nn.Linear(16, 4), nn.ReLU()

        def forward(self, x):
            return self.act(self.b(self.act(self.a(x))))

    net = Net()
    fit(net, F.cross_entropy)
  holds: net(table).min() < 0
  reads: ["return self.b(self.act(self.a(x)))"]
a softmax that reaches no loss:
  recipe: drop-output-activation
  with: {at: «x.softmax(1)»}
  code: |
    fit(nn.Linear(8, 4), F.cross_entropy)
    def shares(x):
        return x.softmax(1)
  refused: cannot be followed to a loss
probabilities into NLLLoss:
  recipe: log-probabilities
  shows: nll-without-log
  code: |
    from torch.nn.functional import softmax
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(8, 4)

        def forward(self, x):
            return softmax(self.fc(x), dim=1)

    net = Net()
    loss = fit(net, nn.NLLLoss())
    total = net(table).sum(1)
  holds: 0 < loss < 0.2
  same: total
logits into NLLLoss:
  recipe: log-probabilities
  shows: nll-without-log
  code: |
    loss = fit(nn.Linear(8, 4), nn.NLLLoss(reduction="mean"))
  holds: 0 < loss < 0.2
softmax over the batch, by position:
  recipe: set-softmax-dim
  shows: softmax-wrong-dim
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(8, 4)

        def forward(self, x):
            return self.fc(x).log_softmax(0)

    loss = fit(Net(), F.nll_loss)
  holds: loss < 0.2
softmax layer over the batch:
  recipe: set-softmax-dim
  with: {at: «self.out(self.fc(x))», dim: -1}
  shows: softmax-wrong-dim
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.out = nn.Linear(8, 4), nn.LogSoftmax(0)

        def forward(self, x):
            return self.out(self.fc(x))

    loss = fit(Net(), F.nll_loss)
  holds: loss < 0.2
a sigmoid on a regression:
  recipe: drop-output-activation
  with: {at: «nn.Sigmoid()»}
  code: |
    model = nn.Sequential(nn.Linear(8, 1), nn.Sigmoid())
    fit(model, lambda out, y: F.mse_loss(out[:, 0], y.float()))
    largest = model(table).max()
  holds: largest > 2
softmax of a model that is copied, saved and loaded:
  recipe: drop-output-activation
  shows: softmax-before-cross-entropy
  code: |
    import copy
    model = nn.Sequential(nn.Linear(8, 4), nn.Softmax(1))
    loss = fit(model, F.cross_entropy)
    first = model(table)[0]
    best = copy.deepcopy(model)
    torch.save(model, "model.pt")
    model = torch.load("model.pt", weights_only=False)
    copied, loaded = best(table), model(table)
  holds: loss < 0.2
  same: first, copied, loaded
