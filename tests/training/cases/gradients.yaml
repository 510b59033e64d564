# Accumulation, scalers, and clips in the right place and the wrong one.
flush-in-the-condition: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  ACCUM = 3
  for epoch in range(7):
      for i, (x, y) in enumerate(loader):
          (F.cross_entropy(model(x), y) / ACCUM).backward()
          if (i + 1) % ACCUM == 0 or i + 1 == len(loader):
              optimizer.step()
              optimizer.zero_grad()
remainder-dropped: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  ACCUM = 4
  for epoch in range(12):
      optimizer.zero_grad()
      for i, (x, y) in enumerate(loader, 1):
          (F.cross_entropy(model(x), y) / ACCUM).backward()
          if i % ACCUM == 0:
              optimizer.step()
              optimizer.zero_grad()
steps-on-batch-zero: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(8):
      for i, (x, y) in enumerate(loader):
          F.cross_entropy(model(x), y).backward()
          if i % 4 == 0:
              optimizer.step()
              optimizer.zero_grad()
window-spans-epochs: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  seen = 0
  for epoch in range(10):
      for x, y in loader:
          F.cross_entropy(model(x), y).backward()
          seen += 1
          if seen % 4 == 0:
              optimizer.step()
              optimizer.zero_grad()
continue-until-the-window-ends: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(6):
      for i, (x, y) in enumerate(loader):
          F.cross_entropy(model(x), y).backward()
          if (i + 1) % 2 != 0:
              continue
          optimizer.step()
          optimizer.zero_grad()
counter-reset-at-each-step: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  accum, waiting = 2, 0
  for epoch in range(6):
      for x, y in loader:
          F.cross_entropy(model(x), y).backward()
          waiting += 1
          if waiting == accum:
              optimizer.step()
              optimizer.zero_grad()
              waiting = 0
condition-in-a-variable: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(7):
      for i, (x, y) in enumerate(loader):
          is_last = i == len(loader) - 1
          should_step = (i + 1) % 3 == 0 or is_last
          F.cross_entropy(model(x), y).backward()
          if should_step:
              optimizer.step()
              optimizer.zero_grad()
flush-through-a-helper: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  def update():
      optimizer.step()
      optimizer.zero_grad()
  for epoch in range(7):
      for i, (x, y) in enumerate(loader):
          F.cross_entropy(model(x), y).backward()
          if (i + 1) % 3 == 0:
              update()
      if len(loader) % 3 != 0:
          update()
flush-that-never-fires: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(6):
      for i, (x, y) in enumerate(loader):
          F.cross_entropy(model(x), y).backward()
          if (i + 1) % 2 == 0:
              optimizer.step()
              optimizer.zero_grad()
      if (i + 1) % 2 != 0:
          optimizer.step()
          optimizer.zero_grad()
bound-in-micro-steps: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for it in range(60):
      F.cross_entropy(model(X), Y).backward()
      if it % 2 == 1:
          optimizer.step()
          optimizer.zero_grad()
break-counts-batches: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  batches_seen, limit = 0, 56
  while batches_seen < limit:
      for x, y in loader:
          F.cross_entropy(model(x), y).backward()
          batches_seen += 1
          if batches_seen % 2 == 0:
              optimizer.step()
              optimizer.zero_grad()
          if batches_seen >= limit:
              break
clip-on-every-micro-batch:
  reads: {max_grad_norm: 2.0}
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(6):
        for i, (x, y) in enumerate(loader):
            F.cross_entropy(model(x), y).backward()
            grad_norm = nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            if (i + 1) % 2 == 0:
                optimizer.step()
                optimizer.zero_grad()
            print(f"{grad_norm:.2f}")
clip-before-backward: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(3):
      for x, y in loader:
          optimizer.zero_grad()
          loss = F.cross_entropy(model(x), y)
          nn.utils.clip_grad_norm_(model.parameters(), 2.0)
          loss.backward()
          optimizer.step()
clip-after-the-step: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(3):
      for x, y in loader:
          optimizer.zero_grad()
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          nn.utils.clip_grad_norm_(model.parameters(), 2.0)
clip-switched-off: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  def train(epochs, grad_clip=None):
      for epoch in range(epochs):
          for x, y in loader:
              optimizer.zero_grad()
              F.cross_entropy(model(x), y).backward()
              if grad_clip:
                  nn.utils.clip_grad_norm_(model.parameters(), grad_clip)
              optimizer.step()
  train(3)
clip-behind-a-flag: |
  USE_CLIP = False
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  for epoch in range(3):
      for x, y in loader:
          optimizer.zero_grad()
          F.cross_entropy(model(x), y).backward()
          if USE_CLIP:
              nn.utils.clip_grad_norm_(model.parameters(), 2.0)
          optimizer.step()
clip-only-measures: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  norms = []
  for epoch in range(3):
      for x, y in loader:
          optimizer.zero_grad()
          F.cross_entropy(model(x), y).backward()
          norms.append(nn.utils.clip_grad_norm_(model.parameters(), float("inf")).item())
          optimizer.step()
clip-of-one-layer:
  only: [clip-grad-norm]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            nn.utils.clip_grad_norm_(model[0].parameters(), 2.0)
            optimizer.step()
clip-of-a-spent-generator: |
  params = model.parameters()
  optimizer = optim.Adam(params, lr=1e-3)
  for epoch in range(3):
      for x, y in loader:
          optimizer.zero_grad()
          F.cross_entropy(model(x), y).backward()
          nn.utils.clip_grad_norm_(params, 2.0)
          optimizer.step()
clip-by-hand:
  refuses: [fix-stuck-loss, clip-grad-norm]
  unknown: [max_grad_norm]
  code: |
    def grad_clipping(net, theta):
        params = [p for p in net.parameters() if p.requires_grad]
        norm = torch.sqrt(sum(torch.sum(p.grad ** 2) for p in params))
        if norm > theta:
            for param in params:
                param.grad[:] *= theta / norm
    optimizer = optim.SGD(model.parameters(), lr=1e-3)
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            grad_clipping(model, 0.3)
            optimizer.step()
clip-now-and-then:
  only: [clip-grad-norm]
  code: |
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            if epoch > 0:
                nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            optimizer.step()
parameters-from-a-generator: |
  trainable = filter(lambda p: p.requires_grad, model.parameters())
  optimizer = optim.Adam(trainable, lr=1e-3)
  for epoch in range(3):
      for x, y in loader:
          optimizer.zero_grad()
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
only-the-head-is-optimized: |
  optimizer = optim.Adam(model[1].parameters(), lr=1e-3)
  for epoch in range(3):
      for x, y in loader:
          optimizer.zero_grad()
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
two-models-one-optimizer: |
  encoder, decoder = nn.Linear(6, 8), nn.Linear(8, 3)
  optimizer = optim.Adam(list(encoder.parameters()) + list(decoder.parameters()), lr=1e-3)
  for epoch in range(3):
      for x, y in loader:
          optimizer.zero_grad()
          F.cross_entropy(decoder(encoder(x)), y).backward()
          optimizer.step()
scaled-clip:
  reads: {max_grad_norm: 5.0}
  code: |
    optimizer = optim.SGD(model.parameters(), lr=1e-3)
    scaler = torch.amp.GradScaler("cpu")
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(F.cross_entropy(model(x), y)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            scaler.step(optimizer)
            scaler.update()
scaled-clip-on-every-micro-batch:
  only: [fix-stuck-loss, clip-grad-norm]
  code: |
    optimizer = optim.SGD(model.parameters(), lr=1e-3)
    scaler = torch.amp.GradScaler("cpu")
    for epoch in range(6):
        for step, (x, y) in enumerate(loader):
            scaler.scale(F.cross_entropy(model(x), y)).backward()
            grad_norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1000)
            if (step + 1) % 2 == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
            if step % 5 == 0:
                print(f"Grad: {grad_norm:.4f}")
unscale-without-a-clip: |
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scaler = torch.amp.GradScaler("cpu")
  for epoch in range(3):
      for x, y in loader:
          optimizer.zero_grad()
          scaler.scale(F.cross_entropy(model(x), y)).backward()
          scaler.unscale_(optimizer)
          scaler.step(optimizer)
          scaler.update()
unscale-behind-a-switched-off-clip: |
  grad_clip = 0.0
  optimizer = optim.Adam(model.parameters(), lr=1e-3)
  scaler = torch.amp.GradScaler("cpu")
  for it in range(30):
      scaler.scale(F.cross_entropy(model(X), Y)).backward()
      if grad_clip != 0.0:
          scaler.unscale_(optimizer)
          torch.nn.utils.clip_grad_norm_(model.parameters(), grad_clip)
      scaler.step(optimizer)
      scaler.update()
      optimizer.zero_grad(set_to_none=True)
clip-in-one-arm-only:
  unknown: [max_grad_norm]
  code: |
    use_amp = not torch.cuda.is_available()
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    scaler = torch.amp.GradScaler("cpu")
    for epoch in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            if use_amp:
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
            else:
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 2.0)
                optimizer.step()
