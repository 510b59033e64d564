a column against a row, in training and in validation:
  recipe: match-loss-shapes
  with: {at: "«criterion(pred, y.float())»", operand: 0, dim: 1}
  code: |
    model, criterion = nn.Linear(8, 1), nn.MSELoss()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for epoch in range(15):
        for x, y in loader:
            pred = model(x)
            loss = criterion(pred, y.float())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    with torch.no_grad():
        held_out = criterion(model(table), labels.float())
  holds: loss < 0.3 and held_out < 0.3
a difference written by hand:
  recipe: match-loss-shapes
  with: {at: "«out[:, 0] - y.unsqueeze(1)»", operand: 1, dim: 1}
  code: |
    loss = fit(nn.Linear(8, 1), lambda out, y: ((out[:, 0] - y.unsqueeze(1)) ** 2).mean(), 15)
  holds: loss < 0.3
masks of 0 and 255:
  recipe: scale-targets
  with: {high: 255}
  code: |
    def criterion(out, y):
        mask = (y > 1).float().unsqueeze(1) * 255
        return F.binary_cross_entropy_with_logits(out, target=mask)

    loss = fit(nn.Linear(8, 1), criterion)
  holds: 0 < loss < 0.2
labels of -1 and 1:
  recipe: scale-targets
  with: {at: "«bce(out[:, 0], 2.0 * (y > 1) - 1)»", low: -1, high: 1}
  code: |
    bce = nn.BCEWithLogitsLoss()
    loss = fit(nn.Linear(8, 1), lambda out, y: bce(out[:, 0], 2.0 * (y > 1) - 1))
  holds: 0 < loss < 0.2
raw columns, split later:
  recipe: standardise-inputs
  with: {at: «table * 4000 + 90000»}
  code: |
    raw = table * 4000 + 90000
    loader = DataLoader(TensorDataset(raw[:96], labels[:96]), batch_size=32)
    model = nn.Linear(8, 4)
    fit(model, F.cross_entropy)
  holds: (model(raw[96:]).argmax(1) == labels[96:]).all()
  reads: ["raw[:96].float().mean(0)"]
raw columns, split first:
  recipe: standardise-inputs
  with: {at: "«table[:96] + 900»,«table[96:] + 900»"}
  code: |
    loader = DataLoader(TensorDataset(table[:96] + 900, labels[:96]), batch_size=32)
    held_out = table[96:] + 900
    model = nn.Linear(8, 4)
    fit(model, F.cross_entropy)
  holds: (model(held_out).argmax(1) == labels[96:]).all()
raw columns from which the targets are made:
  recipe: standardise-inputs
  with: {at: «table * 4000»}
  code: |
    raw = table * 4000
    loader = DataLoader(TensorDataset(raw, (raw[:, 0] > 6000).long()), batch_size=32)
    fit(nn.Linear(8, 4), F.cross_entropy)
  refused: in their own units
raw columns into a module:
  recipe: standardise-inputs
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(8, 4)

        def forward(self, x):
            return self.fc(x)

    loader = DataLoader(TensorDataset(table + 900, labels), batch_size=32)
    net = Net()
    fit(net, F.cross_entropy)
  holds: (net.eval()(table + 900).argmax(1) == labels).all()
targets that are the inputs, in a data set:
  recipe: shift-labels
  with: {targets_at: "«self.text[i:i+8]»"}
  code: |
    class Windows(torch.utils.data.Dataset):
        text = text
        def __len__(self):
            return 64
        def __getitem__(self, i):
            return text[i:i+8], self.text[i:i+8]

    loader, model = DataLoader(Windows(), batch_size=32), nn.Embedding(7, 7)
    fit(model, lambda out, y: F.cross_entropy(out.transpose(1, 2), y), lr=0.5)
  holds: (model(text[:7]).argmax(1) == text[1:8]).all()
  reads: ["self.text[i+1:i+9]"]
targets that are the inputs, flattened by their sizes:
  recipe: shift-labels
  code: |
    def criterion(logits, targets):
        B, T, C = logits.shape
        logits = logits.view(B * T, C)
        targets = targets.view(B * T)
        return F.cross_entropy(logits, targets)

    rows, model = text.view(50, 8), nn.Embedding(7, 7)
    loader = DataLoader(TensorDataset(rows, rows), batch_size=32)
    fit(model, criterion, lr=0.5)
  holds: (model(text[:7]).argmax(1) == text[1:8]).all()
targets that are the inputs, transposed:
  recipe: shift-labels
  code: |
    rows, model = text.view(50, 8), nn.Embedding(7, 7)
    loader = DataLoader(TensorDataset(rows, rows), batch_size=32)
    fit(model, lambda out, y: F.cross_entropy(out.permute(0, 2, 1), y), lr=0.5)
  holds: (model(text[:7]).argmax(1) == text[1:8]).all()
labels shifted in the data and at the loss:
  recipe: unshift-labels
  with: {at: "«rows[:, 1:]»"}
  code: &twice |
    def criterion(logits, labels):
        shifted = logits[..., :-1, :].contiguous()
        return F.cross_entropy(shifted.view(-1, 7), labels[..., 1:].reshape(-1))

    rows, model = text.view(50, 8), nn.Embedding(7, 7)
    loader = DataLoader(TensorDataset(rows[:, :-1], rows[:, 1:]), batch_size=32)
    fit(model, criterion, lr=0.5)
  holds: (model(text[:7]).argmax(1) == text[1:8]).all()
labels shifted twice, mended at the loss:
  recipe: unshift-labels
  with: {at: "«F.cross_entropy(shifted.view(-1, 7), labels[..., 1:].reshape(-1))»"}
  code: *twice
  holds: (model(text[:7]).argmax(1) == text[1:8]).all()
labels shifted twice, from windows:
  recipe: unshift-labels
  with: {at: "«text[i + 1 : i + 9]»"}
  code: |
    loader = DataLoader([(text[i : i + 8], text[i + 1 : i + 9]) for i in range(50)], batch_size=32)
    model = nn.Embedding(7, 7)
    fit(model, lambda out, y: F.cross_entropy(out[:, :-1].mT, y[:, 1:]), lr=0.5)
  holds: (model(text[:7]).argmax(1) == text[1:8]).all()
rows that are drawn twice:
  recipe: pair-rows
  code: |
    model = nn.Linear(8, 4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for step in range(30):
        x = table[torch.randint(128, (32,))]
        y = labels[torch.randint(128, (32,))]
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
  holds: loss < 0.3
rows that are permuted twice:
  recipe: pair-rows
  code: |
    table, labels = table[torch.randperm(len(table))], labels[torch.randperm(len(labels))]
    loader = DataLoader(TensorDataset(table, labels), batch_size=32)
    loss = fit(nn.Linear(8, 4), F.cross_entropy)
  holds: loss < 0.3
rows that numpy shuffles in place:
  recipe: pair-rows
  code: |
    import numpy as np
    X, y, rng = table.numpy(), labels.numpy(), np.random.default_rng(0)
    rng.shuffle(X)
    rng.shuffle(y)
    loader = DataLoader(TensorDataset(torch.tensor(X), torch.from_numpy(y)), batch_size=32)
    loss = fit(nn.Linear(8, 4), F.cross_entropy)
  holds: loss < 0.3
rows from two loaders:
  recipe: pair-rows
  code: |
    xs, ys = DataLoader(table, 32, shuffle=True), DataLoader(labels, 32, shuffle=True)
    model = nn.Linear(8, 4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for epoch in range(8):
        for x, y in zip(xs, ys):
            loss = F.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
  holds: loss < 0.3
raw columns into layers from a loop:
  recipe: standardise-inputs
  with: {at: "«nn.Linear(a, b)»", features: 8}
  code: |
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in [(8, 8), (8, 4)])

        def forward(self, x):
            return self.layers[1](self.layers[0](x).tanh())

    loader = DataLoader(TensorDataset(table + 900, labels), batch_size=32)
    loss = fit(Net(), F.cross_entropy)
  holds: loss < 0.3
raw columns into blocks:
  recipe: standardise-inputs
  with: {at: "«nn.Linear(a, b)»", features: 8}
  code: |
    def block(a, b):
        return nn.Sequential(nn.Linear(a, b), nn.Tanh())

    loader = DataLoader(TensorDataset(table + 900, labels), batch_size=32)
    loss = fit(nn.Sequential(block(8, 16), block(16, 16), nn.Linear(16, 4)), F.cross_entropy)
  holds: loss < 0.3
targets that are the inputs, for a model that flattens:
  recipe: shift-labels
  code: |
    rows, model = text.view(50, 8), nn.Sequential(nn.Embedding(7, 7), nn.Flatten(0, 1))
    loader = DataLoader(TensorDataset(rows, rows), batch_size=32)
    fit(model, lambda out, y: F.cross_entropy(out, y.view(-1)), lr=0.5)
  holds: (model(text[None, :7]).argmax(1) == text[1:8]).all()
targets that are the inputs, one to a sample:
  recipe: shift-labels
  code: |
    loader = DataLoader(TensorDataset(text, text), batch_size=32)
    fit(nn.Embedding(7, 7), F.cross_entropy)
  refused: axis of the sequence
targets that are the inputs, between fixed ends:
  recipe: shift-labels
  with: {targets_at: "«rows[..., 0:7]»"}
  code: |
    rows, model = text.view(50, 8), nn.Embedding(7, 7)
    loader = DataLoader(TensorDataset(rows[:, 0:7], rows[..., 0:7]), batch_size=32)
    fit(model, lambda out, y: F.cross_entropy(out.mT, y), lr=0.5)
  holds: (model(text[:7]).argmax(1) == text[1:8]).all()
  reads: ["rows[..., 1:8]"]
targets that are the last input:
  recipe: shift-labels
  with: {targets_at: "«text[starts + 5]»"}
  code: |
    starts, model = torch.arange(64), nn.Embedding(7, 7)
    loader = DataLoader(TensorDataset(text.unfold(0, 6, 1)[:64].T[-1], text[starts + 5]), batch_size=32)
    fit(model, F.cross_entropy, lr=0.5)
  holds: (model(text[:7]).argmax(1) == text[1:8]).all()
raw columns in arrays that one call splits:
  recipe: standardise-inputs
  code: |
    def train_test_split(x, y):
        return x[:96], x[96:], y[:96], y[96:]

    known, held_out, y_known, y_held_out = train_test_split(table.numpy() + 900, labels)
    loader = DataLoader(TensorDataset(torch.tensor(known), y_known), batch_size=32)
    model = nn.Linear(8, 4)
    fit(model, F.cross_entropy)
  holds: (model(torch.tensor(held_out)).argmax(1) == y_held_out).all()
