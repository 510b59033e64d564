attention written by hand:
  recipe: causal-mask
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.key = nn.Linear(4, 4)

        def forward(self, x):
            x = x.view(-1, 2, 4)
            return F.softmax(x @ self.key(x).mT / 2, dim=-1) @ x

    net = Net()
    fit(net, lambda out, y: F.cross_entropy(out[:, 0], y), 1)
  holds: &causal torch.allclose(net(table)[:, 0], net(table * (torch.arange(8) < 4))[:, 0], atol=1e-5)
an encoder with no mask:
  recipe: causal-mask
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            layer = nn.TransformerEncoderLayer(4, 1, 8, 0.0, batch_first=True)
            self.encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)

        def forward(self, x):
            return self.encoder(x.view(-1, 2, 4))

    net = Net()
    fit(net, lambda out, y: F.cross_entropy(out[:, 0], y), 1)
  holds: *causal
attention layers from a list:
  recipe: causal-mask
  with: {at: "«block(x, x, x)»", layer: MultiheadAttention, time_dim: 0}
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList(nn.MultiheadAttention(4, 1) for _ in range(2))

        def forward(self, x):
            x = x.view(-1, 2, 4).transpose(0, 1)
            for block in self.blocks:
                x = x + block(x, x, x)[0]
            return x.transpose(0, 1)

    net = Net()
    fit(net, lambda out, y: F.cross_entropy(out[:, 0], y), 1)
  holds: *causal
fused attention with a padding mask:
  recipe: causal-mask
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.key = nn.Linear(4, 4)

        def forward(self, x):
            x = x.view(-1, 2, 4)
            real = (x[..., 0] != 99)[:, None]
            return F.scaled_dot_product_attention(x, self.key(x), x, attn_mask=real)

    net = Net()
    fit(net, lambda out, y: F.cross_entropy(out[:, 0], y), 1)
  holds: *causal
a recurrent layer that runs across the batch:
  recipe: set-batch-first
  shows: batch-first-mismatch
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn, self.fc = nn.GRU(4, 8), nn.Linear(8, 4)

        def forward(self, x):
            out, _ = self.rnn(x)
            return self.fc(out[:, -1])

    loader = DataLoader(TensorDataset(table.view(-1, 2, 4), labels), batch_size=32)
    net = Net()
    fit(net, F.cross_entropy, 1)
    rows = table.view(-1, 2, 4)
  holds: torch.allclose(net(rows)[5], net(rows[5:])[0], atol=1e-5)
batch_first given by position:
  recipe: set-batch-first
  with: {at: "2:1"}
  code: |
    model = nn.LSTM(8, 4, 1, True, False)
    fit(model, lambda out, y: F.cross_entropy(out[0], y), 1)
  holds: model.batch_first
a mask that is added:
  recipe: finite-mask-fill
  code: |
    import math
    def criterion(out, y):
        bias = torch.where((y > 0)[:, None], 0.0, -math.inf)
        return F.cross_entropy((out + bias).softmax(1) @ torch.eye(4), y)

    loss = fit(nn.Linear(8, 4), criterion, 1)
  holds: loss == loss
a mask that is assigned:
  recipe: finite-mask-fill
  code: |
    NEVER = float("-inf")
    def criterion(out, y):
        out[y == 0] = NEVER
        return out.softmax(1)[:, 0].mean()

    loss = fit(nn.Linear(8, 4), criterion, 1)
  holds: loss == loss
a sequence that is all padding:
  recipe: finite-mask-fill
  code: |
    attend = nn.MultiheadAttention(4, 1, batch_first=True)
    def criterion(out, y):
        x, empty = out[:, None], (y == 0)[:, None]
        return attend(x, x, x, key_padding_mask=empty)[0].mean()

    loss = fit(nn.Linear(8, 4), criterion, 1)
  holds: loss == loss
linear layers, called in a row:
  recipe: add-activation
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.c = nn.Linear(8, 16), nn.Linear(16, 16), nn.Linear(16, 4)

        def forward(self, x):
            return self.c(self.b(self.a(x)))

    model = Net()
    fit(model, F.cross_entropy, 1)
  holds: &bent (model(table) + model(-table) - 2 * model(0 * table)).abs().max() > 0.01 and model(table).min() < 0
  reads: ["self.c(torch.relu(self.b(torch.relu(self.a(x)))))"]
linear layers in a Sequential that is indexed:
  recipe: add-activation
  code: |
    model = nn.Sequential(
        nn.Linear(8, 16),
        nn.Linear(16, 12),
        nn.Linear(12, 4),
    )
    fit(model, F.cross_entropy, 1)
    widths = [model[0].out_features, model[1].out_features, model[-2].out_features, model[-1].out_features]
  holds: *bent
  same: widths
linear layers from a loop that holds the last one too:
  recipe: add-activation
  with: {at: «layer(x)»}
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList([nn.Linear(8, 16), nn.Linear(16, 4)])

        def forward(self, x):
            for layer in self.layers:
                x = layer(x)
            return x

    model = Net()
    fit(model, F.cross_entropy, 1)
  holds: *bent
linear layers that a loop appends:
  recipe: add-activation
  with: {at: "«nn.Linear(a, b)»"}
  code: |
    sizes, layers = [8, 16, 16, 4], []
    for a, b in zip(sizes, sizes[1:]):
        layers.append(nn.Linear(a, b))
    model = nn.Sequential(*layers)
    fit(model, F.cross_entropy, 1)
  holds: *bent
linear layers from a comprehension:
  recipe: add-activation
  with: {at: "«nn.Linear(a, b)»"}
  code: |
    model = nn.Sequential(*[nn.Linear(a, b) for a, b in [(8, 16), (16, 4)]])
    fit(model, F.cross_entropy, 1)
  holds: *bent
a Sequential that is indexed by a variable:
  recipe: add-activation
  code: |
    model = nn.Sequential(nn.Linear(8, 16), nn.Linear(16, 4))
    fit(model, F.cross_entropy, 1)
    weights = [model[index].weight for index in range(2)]
  refused: would point at another layer
embeddings in every kind of holder:
  recipe: init-embeddings
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.padded = nn.Embedding(9, 64, padding_idx=0)
            self.named = nn.ModuleDict(dict(words=nn.Embedding(9, 64)))
            self.listed = nn.ModuleList([nn.Embedding(size, 64) for size in (5, 6)])
            self.stack = nn.Sequential(nn.Embedding(9, 64), nn.Flatten())

        def forward(self, x):
            return self.padded(labels[:32])

    net = Net()
    fit(net, F.cross_entropy, 1, 0.0)
  holds: all(each.std() < 0.1 and each.requires_grad for each in net.parameters()) and not net.padded.weight[0].any()
a table drawn by hand:
  recipe: init-embeddings
  with: {at: "«torch.randn(7, 7, requires_grad=True)»", std: 0.05}
  code: |
    C = torch.randn(7, 7, requires_grad=True)
    optimizer = torch.optim.SGD([C], lr=0.01)
    for step in range(2):
        F.cross_entropy(C[text], text).backward()
        optimizer.step()
        optimizer.zero_grad()
  holds: C.std() < 0.1
layers appended to a plain list:
  recipe: register-layers
  shows: not-in-optimizer
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden = []
            for _ in range(2):
                self.hidden.append(nn.Linear(8, 8))
            self.head = nn.Linear(8, 4)

        def forward(self, x):
            for layer in self.hidden:
                x = layer(x).tanh()
            return self.head(x)

    net = Net()
    fit(net, F.cross_entropy, 1)
  holds: len(list(net.parameters())) == 6
layers in a plain dict:
  recipe: register-layers
  with: {at: "«nn.Linear(8, 8)»"}
  shows: not-in-optimizer
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            parts = {"first": nn.Linear(8, 8)}
            self.parts, self.head = parts, nn.Linear(8, 4)

        def forward(self, x):
            return self.head(self.parts["first"](x).relu())

    net = Net()
    fit(net, F.cross_entropy, 1)
  holds: len(list(net.parameters())) == 4
a weight that is a plain tensor:
  recipe: register-layers
  with: {at: "«torch.ones(8, requires_grad=True)»"}
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = torch.ones(8, requires_grad=True)
            self.head = nn.Linear(8, 4)

        def forward(self, x):
            return self.head(x * self.scale)

    net = Net()
    fit(net, F.cross_entropy, 1)
  holds: (net.scale != 1).all()
a causal mask that hides the diagonal:
  recipe: finite-mask-fill
  code: |
    def criterion(out, y):
        seen = torch.tril(torch.ones(32, 32), -1)
        return (out @ out.T).masked_fill(seen == 0, float("-inf")).softmax(-1)[:, 0].mean()

    loss = fit(nn.Linear(8, 4), criterion, 1)
  holds: loss == loss
  reads: ["torch.ones(32, 32), 0)", 'float("-inf")']
an embedding that is made wider still:
  recipe: init-embeddings
  code: |
    model = nn.Embedding(9, 64)
    model.weight.data.uniform_(-3, 3)
    loader = [(labels, labels)]
    fit(model, F.cross_entropy, 1, 0.0)
  holds: model.weight.std() < 0.1
weights that start at zero:
  recipe: random-init
  code: |
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4))
    for parameter in model.parameters():
        nn.init.constant_(parameter, 0.0)
    loss = fit(model, F.cross_entropy)
  holds: loss < 0.3
