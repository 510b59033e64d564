# Sound programs that look like a fault: a base and replacements, or whole code.
accumulation:
  base: sequential
  twin: {"    for x, y in loader:\n        optimizer.zero_grad()": "    for n, (x, y) in enumerate(loader, 1):", "        optimizer.step()": "        if n % 2 == 0:\n            optimizer.step()\n            optimizer.zero_grad()"}
validation-with-gradients-on:
  base: functions
  twin: {"            opt.zero_grad()\n": "            opt.zero_grad()\n            surprise(model(points[1000:]), quadrant[1000:]).item()\n"}
log-softmax-into-cross-entropy:
  base: sequential
  twin: {"nn.Linear(32, 12))": "nn.Linear(32, 12), nn.LogSoftmax(dim=1))"}
log-of-softmax:
  base: functions
  twin: {scores.log_softmax(-1): (scores.softmax(-1) + 1e-9).log()}
focal-loss:
  base: functions
  twin: {"-logp.gather(1, labels[:, None]).mean()": "F.nll_loss((1 - logp.exp()) ** 2 * logp, labels)"}
logsumexp:
  base: functions
  twin: {"-logp.gather(1, labels[:, None]).mean()": "(scores.logsumexp(1) - scores[torch.arange(len(labels)), labels]).mean()"}
soft-targets:
  base: functions
  twin: {"-logp.gather(1, labels[:, None]).mean()": "-((0.9 * F.one_hot(labels, 4) + 0.025) * logp).sum(1).mean()"}
sigmoid-into-bce:
  base: pixels
  twin: {"F.binary_cross_entropy_with_logits(unet(image)": "F.binary_cross_entropy(unet(image).sigmoid()"}
bce-by-hand:
  base: pixels
  twin: {"F.binary_cross_entropy_with_logits(unet(image), mask).backward()": "p = unet(image).sigmoid()\n        (-(mask * (p + 1e-7).log() + (1 - mask) * (1 - p + 1e-7).log()).mean()).backward()"}
relu-for-positive-targets:
  base: regression
  twin: {"heat = raw[:, 0]": "heat = 6 + raw[:, 0]", "nn.Linear(24, 1))": "nn.Linear(24, 1), nn.ReLU())\nnn.init.constant_(model[2].bias, 5)"}
frozen-layer:
  base: functions
  twin: {"    opt = ": "    model.first.requires_grad_(False).eval()\n    opt = "}
checkpointing-under-autocast:
  base: functions
  twin: {"h = F.relu(self.second(h))": "with torch.autocast(\"cpu\"):\n            h = torch.utils.checkpoint.checkpoint(self.second, h, use_reentrant=True).relu().float()", "import torch\n": "import torch\nimport torch.utils.checkpoint\n"}
warm-restarts:
  base: regression
  twin: {"for step": "restarts = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(adam, 30)\nfor step", "adam.step()\n": "adam.step()\n    restarts.step()\n"}
time-first:
  base: recurrent
  twin: {", batch_first=True": "", self.rnn(walk): "self.rnn(walk.transpose(0, 1))", "states[:, -1]": "states[-1]"}
packed-sequences:
  base: recurrent
  twin: {", batch_first=True": "", "states, _ = self.rnn(walk)": "packed = nn.utils.rnn.pack_padded_sequence(walk, [5] * len(walk), batch_first=True)\n        _, states = self.rnn(packed)", "states[:, -1]": "states[-1]"}
time-first-language-model:
  base: encoder
  twin: {", batch_first=True": "", "self.blocks(h, mask=ahead))": "self.blocks(h.transpose(0, 1), mask=ahead)).transpose(0, 1)"}
masked-language-model:
  base: encoder
  twin: {"h, mask=ahead": h, "    loss = nn.functional.cross_entropy(lm(text[:, :-1]).transpose(1, 2), text[:, 1:])": "    text, hidden = text[:, :6], torch.rand(16, 6) < 0.2\n    scores = lm(text.masked_fill(hidden, 0)).transpose(1, 2)\n    loss = nn.functional.cross_entropy(scores, text.masked_fill(~hidden, -100))"}
sequence-autoencoder:
  base: encoder
  twin: {"h, mask=ahead": "h.mean(1, keepdim=True) * self.where[: h.shape[1]]", "lm(text[:, :-1]).transpose(1, 2), text[:, 1:]": "lm(text[:, :6]).transpose(1, 2), text[:, :6]"}
lora:
  base: trainer
  twin: {"rows = ": "import peft\nmodel = peft.get_peft_model(model, peft.LoraConfig(task_type=\"CAUSAL_LM\", target_modules=[\"up_proj\", \"down_proj\", \"lm_head\"]))\nrows = "}
contrastive: |
  import torch
  import torch.nn.functional as F
  torch.manual_seed(0)
  encoder = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.Linear(16, 8))
  opt = torch.optim.Adam(encoder.parameters(), lr=1e-2)
  for step in range(60):
      x = torch.randn(16, 8)
      a, b = (F.normalize(encoder(x + 0.2 * torch.randn(16, 8))) for _ in range(2))
      opt.zero_grad()
      F.cross_entropy(a @ b.T / 0.1, torch.arange(16)).backward()
      opt.step()
policy-gradient: |
  import torch
  torch.manual_seed(0)
  policy = torch.nn.Sequential(torch.nn.Linear(3, 16), torch.nn.Tanh(), torch.nn.Linear(16, 3))
  opt = torch.optim.Adam(policy.parameters(), lr=2e-2)
  for step in range(60):
      state = torch.randn(32, 3)
      choice = torch.distributions.Categorical(policy(state).softmax(-1))
      action = choice.sample()
      reward = state.gather(1, action[:, None])[:, 0]
      opt.zero_grad()
      (-choice.log_prob(action) * reward).mean().backward()
      opt.step()
adversarial: |
  import torch
  from torch import nn
  torch.manual_seed(0)
  forger = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 2))
  judge = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 1), nn.Sigmoid())
  forging, judging = (torch.optim.Adam(net.parameters(), lr=3e-3) for net in (forger, judge))
  bce, real = nn.BCELoss(), torch.ones(32, 1)
  for step in range(50):
      fake = forger(torch.randn(32, 2))
      judge.zero_grad()
      bce(judge(2 + torch.randn(32, 2)), real).backward()
      bce(judge(fake.detach()), 0 * real).backward()
      judging.step()
      forger.zero_grad()
      bce(judge(fake), real).backward()
      forging.step()
line-search: |
  import torch
  torch.manual_seed(0)
  x = torch.randn(200, 3)
  model = torch.nn.Linear(3, 1)
  opt = torch.optim.LBFGS(model.parameters(), lr=0.05, max_iter=4)
  def closure():
      opt.zero_grad()
      loss = (model(x) - x[:, :1]).pow(2).mean()
      loss.backward()
      return loss
  for step in range(12):
      opt.step(closure)
