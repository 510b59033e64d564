# By cause: a base, the replacements that break it, text on the line to be named, and the recipe
# that mends it (none where the mend is the user's call). `twin` replacements are made first, and
# leave the base healthy.
softmax-before-cross-entropy:
  - base: sequential
    breaks: {"nn.Linear(32, 12))": "nn.Linear(32, 12), nn.Softmax(dim=1))"}
    line: nn.Softmax
    mend: drop-output-activation
  - base: functions
    breaks: {"return self.last(h)": "return self.last(h).softmax(-1)"}
    line: .softmax(-1)
    mend: drop-output-activation
  - base: lightning
    breaks: {"return self.top(self.hidden(x).relu())": "return F.softmax(self.top(self.hidden(x).relu()), 1)"}
    line: F.softmax
    mend: drop-output-activation
sigmoid-before-bce-with-logits:
  - base: pixels
    breaks: {"return self.head(self.body(image))": "return self.head(self.body(image)).sigmoid()"}
    line: sigmoid
    mend: drop-output-activation
  - base: accelerate
    breaks: {"nn.Linear(16, 1))": "nn.Linear(16, 1), nn.Sigmoid())"}
    line: nn.Sigmoid
    mend: drop-output-activation
nll-without-log:
  - base: recurrent
    twin: {"cross_entropy(reader(walks[rows]), began_high[rows])": "kl_div(reader(walks[rows]).log_softmax(1), torch.eye(2)[began_high[rows]])"}
    breaks: {log_softmax: softmax}
    line: kl_div
    mend: log-probabilities
  - base: sequential
    breaks: {nn.CrossEntropyLoss: nn.NLLLoss}
    line: criterion(net(x), y)
    mend: log-probabilities
  - base: functions
    breaks: {scores.log_softmax(-1): scores.softmax(-1)}
    line: scores.softmax
    mend: log-probabilities
softmax-wrong-dim:
  - base: recurrent
    twin: {"        self.decide =": "        self.look = nn.Linear(12, 1)\n        self.decide =", "states[:, -1]": "(self.look(states).softmax(1) * states).sum(1)"}
    breaks: {softmax(1): softmax(0)}
    line: softmax(0)
    mend: set-softmax-dim
  - base: functions
    breaks: {log_softmax(-1): log_softmax(0)}
    line: log_softmax(0)
    mend: set-softmax-dim
  - base: sequential
    twin: {nn.CrossEntropyLoss: nn.NLLLoss, "nn.Linear(32, 12))": "nn.Linear(32, 12), nn.LogSoftmax(dim=1))"}
    breaks: {dim=1: dim=0}
    line: LogSoftmax
    mend: set-softmax-dim
loss-shape-broadcast:
  - base: regression
    breaks: {"[:, 0] - heat[rows]": " - heat[rows]"}
    line: "error ="
    mend: match-loss-shapes
  - base: factors
    breaks: {"what[rows]])\n": "what[rows]][:, None])\n"}
    line: mse_loss
    mend: match-loss-shapes
targets-out-of-range:
  - base: pixels
    breaks: {"cells[:320].split": "(255 * cells[:320]).split"}
    line: binary_cross_entropy
    mend: scale-targets
  - base: accelerate
    breaks: {"fraud[:640]": "2 * fraud[:640] - 1"}
    line: objective(model
    mend: scale-targets
  - base: sequential
    breaks: {"kind[:800]": "kind[:800] + 1"}
    line: criterion(net(x), y)
  - base: regression
    breaks: {"nn.Linear(24, 1))": "nn.Linear(24, 1), nn.Sigmoid())"}
    line: nn.Sigmoid
    mend: drop-output-activation
relu-on-output:
  - base: functions
    breaks: {"return self.last(h)": "return F.relu(self.last(h))"}
    line: F.relu(self.last
    mend: drop-output-activation
  - base: regression
    breaks: {"nn.Linear(24, 1))": "nn.Linear(24, 1), nn.ReLU(inplace=True))"}
    line: nn.ReLU
    mend: drop-output-activation
nan-in-data:
  - base: pixels
    twin: {"F.binary_cross_entropy_with_logits(unet(image)": "F.binary_cross_entropy(unet(image).sigmoid()"}
    breaks: {"class Segmenter": "slides = (slides + 0.7).sqrt()\nclass Segmenter"}
    line: sqrt
  - base: sequential
    breaks: {"loader =": "readings = torch.where(readings > 3, torch.nan, readings)\nloader ="}
    line: torch.nan
  - base: regression
    breaks: {"sensors = raw.clone()": "sensors = (raw + 2.5).log()"}
    line: .log()
unnormalised-inputs:
  - base: regression
    breaks: {"sensors = raw.clone()": "sensors = raw * torch.tensor([1.0, 0.1, 900, 4000]) + 300"}
    line: "sensors ="
    mend: standardise-inputs
  - base: lightning
    breaks: {"class Tagger": "clips = 40 * clips + 120\nclass Tagger"}
    line: 40 * clips
    mend: standardise-inputs
all-labels-ignored:
  - base: trainer
    breaks: {'"labels": ids}': '"labels": ids.masked_fill(ids > 0, -100)}'}
    line: masked_fill
  - base: attention
    breaks: {"    return x, y": "    y = torch.where(y < V, -100, y)\n    return x, y"}
    line: torch.where
labels-not-shifted:
  - base: forecast
    breaks: {"wave[starts + 6]": "wave[starts + 5]"}
    line: starts + 5
    mend: shift-labels
  - base: attention
    breaks: {"stream[i + 1 : i + T + 1]": "stream[i : i + T]"}
    line: "y = torch.stack"
    mend: shift-labels
  - base: encoder
    breaks: {"text = counts(16)": "text = counts(16)[:, :6]", "lm(text[:, :-1]).transpose(1, 2), text[:, 1:]": "lm(text).transpose(1, 2), text"}
    line: cross_entropy
    mend: shift-labels
labels-shifted-twice:
  - base: trainer
    breaks: {'{"input_ids": ids, "labels": ids}': '{"input_ids": ids[:-1], "labels": ids[1:]}'}
    line: "ids[1:]"
    mend: unshift-labels
  - base: attention
    breaks: {"gpt(x).reshape(-1, V), y.reshape(-1)": "gpt(x)[:, :-1].reshape(-1, V), y[:, 1:].reshape(-1)"}
    line: "y = torch.stack"
    mend: unshift-labels
  - base: sft
    breaks: {'{"input_ids": ids, "labels": ids}': '{"input_ids": ids[:-1], "labels": ids[1:]}'}
    line: SFTTrainer(model
    mend: unshift-labels
labels-unrelated:
  - base: sequential
    breaks: {"loader =": "kind = kind.sort().values.flip(0).roll(100)\nloader ="}
    line: kind.sort
  - base: regression
    breaks: {"heat[rows]": "heat[torch.randint(700, (32,))]"}
    line: "heat = raw"
missing-causal-mask:
  - base: attention
    breaks: {"        scores = scores.masked_fill(torch.ones(n, n).tril() == 0, float(\"-inf\"))\n": ""}
    line: F.softmax
    mend: causal-mask
  - base: encoder
    breaks: {"h, mask=ahead": h}
    line: self.blocks(h)
    mend: causal-mask
batch-first-mismatch:
  - base: recurrent
    breaks: {", batch_first=True": ""}
    line: nn.GRU
    mend: set-batch-first
  - base: encoder
    breaks: {", batch_first=True": "", "ids.shape[1])\n": "ids.shape[0])\n"}
    line: TransformerEncoderLayer
fully-masked-attention-row:
  - base: attention
    breaks: {".tril() == 0": ".tril(-1) == 0"}
    line: masked_fill
    mend: finite-mask-fill
  - base: attention
    breaks:
      ? scores.masked_fill(torch.ones(n, n).tril() == 0, float("-inf"))
      : torch.where((ids > 0)[:, :, None] & torch.ones(n, n).tril().bool(), scores, -torch.inf)
    line: torch.where
    mend: finite-mask-fill
missing-activation:
  - base: functions
    breaks: {F.relu(self.first(x)): self.first(x), F.relu(self.second(h)): self.second(h)}
    line: self.first(x)
    mend: add-activation
  - base: regression
    breaks: {"nn.Tanh(), ": ""}
    line: nn.Sequential
    mend: add-activation
embedding-init-too-large:
  - base: factors
    breaks: {"nn.init.normal_(people.weight, std=0.05)\nnn.init.normal_(dishes.weight, std=0.05)\n": ""}
    line: people = nn.Embedding
    mend: init-embeddings
  - base: factors
    twin:
      ? "nn.Embedding(30, 40)\ndishes = nn.Embedding(30, 40)\nnn.init.normal_(people.weight, std=0.05)\nnn.init.normal_(dishes.weight, std=0.05)"
      : "nn.Parameter(torch.randn(30, 40) / 20)\ndishes = nn.Parameter(torch.randn(30, 40) / 20)"
      "*people.parameters(), *dishes.parameters()": people, dishes
      "people(who[rows]) * dishes(what[rows])": "people[who[rows]] * dishes[what[rows]]"
      "people(u) * dishes(d)": "people[u] * dishes[d]"
    breaks: {" / 20)\ndishes": ")\ndishes", " / 20)": ")"}
    line: people = nn.Parameter
    mend: init-embeddings
left-in-eval-mode:
  - base: sequential
    twin: {"nn.ReLU(), nn.Linear(32, 12)": "nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 12)", lr=0.03: lr=0.01, "for epoch": "net.eval()\nfor epoch"}
    breaks: {"    net.train()\n": ""}
    line: criterion(net(x), y)
    mend: restore-train-mode
  - base: encoder
    breaks: {"    opt.step()\n": "    opt.step()\n    if step % 20 == 0:\n        lm.eval()\n"}
    line: cross_entropy
    mend: restore-train-mode
step-outside-batch-loop:
  - base: sequential
    breaks: {"        optimizer.step()": "    optimizer.step()"}
    line: optimizer.step()
    mend: step-every-batch
  - base: functions
    breaks: {"            cost.backward()\n            opt.step()\n            opt.zero_grad()": "        cost.backward()\n        opt.step()\n        opt.zero_grad()"}
    line: opt.step()
    mend: step-every-batch
optimizer-never-steps:
  - base: sequential
    breaks: {optimizer.step(): optimizer.step}
    line: loss.backward()
    mend: step-every-batch
  - base: regression
    breaks: {"    adam.step()\n": ""}
    line: error.backward()
    mend: step-every-batch
gradients-cleared-before-step:
  - base: regression
    breaks: {"    adam.zero_grad()\n    error.backward()\n": "    error.backward()\n    model.zero_grad(set_to_none=False)\n"}
    line: zero_grad
    mend: clear-after-step
  - base: accelerate
    breaks: {"optimizer.step()\n        optimizer.zero_grad()": "optimizer.zero_grad()\n        optimizer.step()"}
    line: zero_grad
    mend: clear-after-step
gradients-not-cleared:
  - base: sequential
    breaks: {"        optimizer.zero_grad()\n": ""}
    line: optimizer.step()
    mend: clear-gradients
  - base: functions
    breaks: {"            opt.zero_grad()\n": ""}
    line: opt.step()
    mend: clear-gradients
scheduler-stepped-per-batch:
  - base: sequential
    twin: {"momentum=0.9)\n": "momentum=0.9)\ndecay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.6)\n", "optimizer.step()\n": "optimizer.step()\n    decay.step()\n"}
    breaks: {"    decay.step()": "        decay.step()"}
    line: decay.step()
    mend: step-scheduler-per-epoch
  - base: lightning
    twin: {"return optimizer": "decay = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.1)\n        return [optimizer], [{\"scheduler\": decay, \"interval\": \"epoch\"}]"}
    breaks: {'"epoch"': '"step"'}
    line: StepLR
    mend: step-scheduler-per-epoch
scheduler-not-stepped:
  - base: regression
    twin: {"for step": "ramp = torch.optim.lr_scheduler.LambdaLR(adam, lambda n: min(1, n / 10))\nfor step", "adam.step()\n": "adam.step()\n    ramp.step()\n"}
    breaks: {"    ramp.step()\n": ""}
    line: LambdaLR
    mend: step-scheduler
  - base: sequential
    twin: {"momentum=0.9)\n": "momentum=0.9)\ncycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=80)\n", "optimizer.step()\n": "optimizer.step()\n        cycle.step()\n"}
    breaks: {"        cycle.step()\n": ""}
    line: OneCycleLR
    mend: step-scheduler
not-in-optimizer:
  - base: functions
    breaks: {"self.second = torch.nn.Linear(width, width)": "self.more = {\"second\": torch.nn.Linear(width, width)}", self.second(h): "self.more[\"second\"](h)"}
    line: self.more =
    mend: register-layers
  - base: sequential
    breaks: {"for epoch": "net = nn.Sequential(nn.Linear(10, 48), nn.ReLU(), nn.Linear(48, 12))\nfor epoch"}
    line: nn.Linear(10, 48)
    mend: rebuild-optimizer
  - base: factors
    breaks: {"[*people.parameters(), *dishes.parameters()]": people.parameters()}
    line: torch.optim.Adam
    mend: rebuild-optimizer
no-gradient:
  - base: functions
    breaks: {self.last(h): self.last(h.detach())}
    line: detach
    mend: remove-detach
  - base: recurrent
    breaks: {"states[:, -1]": "states.data[:, -1]"}
    line: states.data
    mend: remove-detach
clip-before-unscale:
  - base: sequential
    twin: {"criterion = nn": "scaler = torch.amp.GradScaler(\"cpu\")\ncriterion = nn", "loss.backward()\n        optimizer.step()": "scaler.scale(loss).backward()\n        scaler.unscale_(optimizer)\n        nn.utils.clip_grad_norm_(net.parameters(), 1.0)\n        scaler.step(optimizer)\n        scaler.update()"}
    breaks: {"        scaler.unscale_(optimizer)\n": ""}
    line: clip_grad_norm_
    mend: clip-grad-norm
  - base: regression
    twin: {"Adam(model.parameters(), lr=2e-2)": "SGD(model.parameters(), lr=0.1, momentum=0.8)\namp = torch.amp.GradScaler(\"cpu\")", "error.backward()\n    adam.step()": "amp.scale(error).backward()\n    amp.unscale_(adam)\n    torch.nn.utils.clip_grad_norm_(model.parameters(), 2.0)\n    amp.step(adam)\n    amp.update()"}
    breaks: {"    amp.unscale_(adam)\n": ""}
    line: clip_grad_norm_
    mend: clip-grad-norm
lr-zero:
  - base: regression
    breaks: {lr=2e-2: lr=2 // 100}
    line: lr=2
    mend: set-lr
  - base: functions
    breaks: {rate=1e-2: rate=0.0}
    line: rate=0.0
    mend: set-lr
warmup-longer-than-run:
  - base: trainer
    breaks: {"max_steps=50,": "max_steps=50,\n    warmup_steps=1000,"}
    line: warmup_steps
    mend: warmup
  - base: sequential
    twin: {"momentum=0.9)\n": "momentum=0.9)\nramp = torch.optim.lr_scheduler.LinearLR(optimizer, 0.001, total_iters=5)\n", "optimizer.step()\n": "optimizer.step()\n        ramp.step()\n"}
    breaks: {total_iters=5: total_iters=5000}
    line: total_iters
    mend: warmup
over-clipping:
  - base: sequential
    twin: {"loss.backward()\n": "loss.backward()\n        nn.utils.clip_grad_norm_(net.parameters(), 1.0)\n"}
    breaks: {"parameters(), 1.0)": "parameters(), 1e-3)"}
    line: clip_grad_norm_
    mend: clip-grad-norm
  - base: lightning
    breaks: {"max_epochs=3,": "max_epochs=3, gradient_clip_val=0.002,"}
    line: gradient_clip_val
    mend: clip-grad-norm
fp16-adam-eps:
  - base: regression
    twin: {"sensors = raw.clone()": "sensors, heat = raw.half(), heat.half()", "nn.Linear(24, 1))": "nn.Linear(24, 1)).half()", "lr=2e-2": "lr=2e-2, eps=1e-3"}
    breaks: {", eps=1e-3": ""}
    line: torch.optim.Adam
    mend: set-adam-eps
  - base: functions
    twin: {"Net(32)": "Net(32).to(torch.float16)", "self.first(x)": "self.first(x.half())", "lr=rate": "lr=rate, eps=1e-3"}
    breaks: {eps=1e-3: eps=1e-9}
    line: torch.optim.Adam
    mend: set-adam-eps
lr-too-high:
  - base: functions
    breaks: {rate=1e-2: rate=1.0}
    line: rate=1.0
    mend: set-lr
  - base: factors
    twin: {"Adam(": "SGD(", "lr=1e-2": "lr=1.0"}
    breaks: {"lr=1.0": "lr=100.0"}
    line: lr=100.0
    mend: set-lr
lr-too-low:
  - base: regression
    breaks: {lr=2e-2: lr=1e-6}
    line: lr=1e-6
    mend: set-lr
  - base: trainer
    breaks: {learning_rate=1e-2: learning_rate=2e-5}
    line: learning_rate
    mend: set-lr
