# Healthy programs in different styles. Most end by setting `quality`, where higher is better.
# `# %%` starts a cell.
sequential: |
  import torch
  from torch import nn
  from torch.utils.data import DataLoader, TensorDataset
  torch.manual_seed(0)
  kind = torch.randint(12, (1000,))
  readings = torch.randn(12, 10)[kind] + 0.6 * torch.randn(1000, 10)
  loader = DataLoader(TensorDataset(readings[:800], kind[:800]), batch_size=40, shuffle=True)
  # %%
  net = nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 12))
  criterion = nn.CrossEntropyLoss()
  optimizer = torch.optim.SGD(net.parameters(), lr=0.03, momentum=0.9)
  # %%
  for epoch in range(4):
      net.train()
      for x, y in loader:
          optimizer.zero_grad()
          loss = criterion(net(x), y)
          loss.backward()
          optimizer.step()
  # %%
  net.eval()
  quality = (net(readings[800:]).argmax(1) == kind[800:]).float().mean().item()
functions: |
  import torch
  import torch.nn.functional as F
  torch.manual_seed(1)
  points = torch.randn(1200, 2)
  quadrant = (points[:, 0] * points[:, 1] > 0).long() + 2 * (points.norm(dim=1) > 1.2).long()
  class Net(torch.nn.Module):
      def __init__(self, width):
          super().__init__()
          self.first = torch.nn.Linear(2, width)
          self.second = torch.nn.Linear(width, width)
          self.last = torch.nn.Linear(width, 4)
      def forward(self, x):
          h = F.relu(self.first(x))
          h = F.relu(self.second(h))
          return self.last(h)
  def surprise(scores, labels):
      logp = scores.log_softmax(-1)
      return -logp.gather(1, labels[:, None]).mean()
  def fit(rate=1e-2, passes=12):
      model = Net(32)
      opt = torch.optim.Adam(model.parameters(), lr=rate)
      for _ in range(passes):
          for rows in torch.randperm(1000).split(100):
              cost = surprise(model(points[rows]), quadrant[rows])
              cost.backward()
              opt.step()
              opt.zero_grad()
      return model
  # %%
  trained = fit()
  trained.eval()
  quality = (trained(points[1000:]).argmax(1) == quadrant[1000:]).float().mean().item()
regression: |
  import torch
  from torch import nn
  torch.manual_seed(2)
  raw = torch.randn(900, 4)
  heat = raw[:, 0] - raw[:, 1].abs() + 0.05 * torch.randn(900)
  sensors = raw.clone()
  model = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 1))
  adam = torch.optim.Adam(model.parameters(), lr=2e-2)
  for step in range(150):
      rows = torch.randint(700, (32,))
      error = ((model(sensors[rows])[:, 0] - heat[rows]) ** 2).mean()
      adam.zero_grad()
      error.backward()
      adam.step()
  quality = -((model(sensors[700:]).flatten() - heat[700:]) ** 2).mean().item()
pixels: |
  import torch
  from torch import nn
  import torch.nn.functional as F
  torch.manual_seed(3)
  cells = (torch.rand(400, 1, 6, 6) < 0.3).float()
  slides = cells + 0.25 * torch.randn(400, 1, 6, 6)
  class Segmenter(nn.Module):
      def __init__(self):
          super().__init__()
          self.body = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU())
          self.head = nn.Conv2d(4, 1, 1)
      def forward(self, image):
          return self.head(self.body(image))
  unet = Segmenter()
  opt = torch.optim.AdamW(unet.parameters(), lr=2e-2)
  for epoch in range(4):
      for image, mask in zip(slides[:320].split(16), cells[:320].split(16)):
          opt.zero_grad()
          F.binary_cross_entropy_with_logits(unet(image), mask).backward()
          opt.step()
  raw_scores = unet.head(unet.body(slides[320:]))
  quality = ((raw_scores > 0) == cells[320:].bool()).float().mean().item()
attention: |
  import torch
  from torch import nn
  import torch.nn.functional as F
  torch.manual_seed(4)
  V, T, D = 10, 5, 24
  leap = torch.randperm(V)
  stream = [0]
  for luck, other in zip(torch.rand(3000).tolist(), torch.randint(V, (3000,)).tolist()):
      stream.append(int(leap[stream[-1]]) if luck < 0.6 else other)
  stream = torch.tensor(stream)
  def draw(n):
      starts = torch.randint(2900, (n,))
      x = torch.stack([stream[i : i + T] for i in starts])
      y = torch.stack([stream[i + 1 : i + T + 1] for i in starts])
      return x, y
  class Tiny(nn.Module):
      def __init__(self):
          super().__init__()
          self.token = nn.Embedding(V, D)
          self.place = nn.Embedding(T, D)
          self.mix = nn.Linear(D, 3 * D)
          self.out = nn.Linear(D, V)
      def forward(self, ids):
          n = ids.shape[1]
          h = self.token(ids) + self.place(torch.arange(n))
          q, k, v = self.mix(h).split(D, dim=2)
          scores = q @ k.transpose(1, 2) / D**0.5
          scores = scores.masked_fill(torch.ones(n, n).tril() == 0, float("-inf"))
          weights = F.softmax(scores, dim=-1)
          return self.out(h + weights @ v)
  gpt = Tiny()
  opt = torch.optim.AdamW(gpt.parameters(), lr=1e-2)
  for step in range(80):
      x, y = draw(12)
      loss = F.cross_entropy(gpt(x).reshape(-1, V), y.reshape(-1))
      opt.zero_grad()
      loss.backward()
      opt.step()
  # %%
  prompts = stream[:2000].view(-1, 4)
  quality = (gpt(prompts[:, :3])[:, -1].argmax(-1) == prompts[:, 3]).float().mean().item()
encoder: |
  import torch
  from torch import nn
  torch.manual_seed(5)
  def counts(n):
      return (torch.randint(9, (n, 1)) + torch.arange(7) * torch.randint(1, 3, (n, 1))) % 9
  class Counter(nn.Module):
      def __init__(self):
          super().__init__()
          self.embed = nn.Embedding(9, 16)
          self.where = nn.Parameter(torch.randn(6, 16))
          block = nn.TransformerEncoderLayer(16, 2, 32, 0.1, batch_first=True)
          self.blocks = nn.TransformerEncoder(block, 1)
          self.read = nn.Linear(16, 9)
      def forward(self, ids):
          h = self.embed(ids) + self.where[: ids.shape[1]]
          ahead = nn.Transformer.generate_square_subsequent_mask(ids.shape[1])
          return self.read(self.blocks(h, mask=ahead))
  lm = Counter()
  opt = torch.optim.Adam(lm.parameters(), lr=1e-2)
  for step in range(100):
      text = counts(16)
      loss = nn.functional.cross_entropy(lm(text[:, :-1]).transpose(1, 2), text[:, 1:])
      opt.zero_grad()
      loss.backward()
      opt.step()
  lm.eval()
  text = counts(200)
  quality = (lm(text[:, :4])[:, -1].argmax(-1) == text[:, 4]).float().mean().item()
recurrent: |
  import torch
  from torch import nn
  torch.manual_seed(6)
  walks = torch.randn(900, 5, 2)
  began_high = (walks[:, 1, 0] > 0).long()
  class Reader(nn.Module):
      def __init__(self):
          super().__init__()
          self.rnn = nn.GRU(2, 12, batch_first=True)
          self.decide = nn.Linear(12, 2)
      def forward(self, walk):
          states, _ = self.rnn(walk)
          return self.decide(states[:, -1])
  reader = Reader()
  opt = torch.optim.Adam(reader.parameters(), lr=3e-2)
  for step in range(70):
      rows = torch.randint(700, (24,))
      loss = nn.functional.cross_entropy(reader(walks[rows]), began_high[rows])
      opt.zero_grad()
      loss.backward()
      opt.step()
  quality = (reader(walks[700:]).argmax(1) == began_high[700:]).float().mean().item()
factors: |
  import torch
  from torch import nn
  torch.manual_seed(7)
  liking = torch.randn(30, 2) @ torch.randn(2, 30)
  who, what = torch.randint(30, (2, 1500))
  people = nn.Embedding(30, 40)
  dishes = nn.Embedding(30, 40)
  nn.init.normal_(people.weight, std=0.05)
  nn.init.normal_(dishes.weight, std=0.05)
  opt = torch.optim.Adam([*people.parameters(), *dishes.parameters()], lr=1e-2)
  for step in range(120):
      rows = torch.randint(1200, (64,))
      guess = (people(who[rows]) * dishes(what[rows])).sum(-1)
      loss = nn.functional.mse_loss(guess, liking[who[rows], what[rows]])
      opt.zero_grad()
      loss.backward()
      opt.step()
  u, d = who[1200:], what[1200:]
  quality = -(((people(u) * dishes(d)).sum(-1) - liking[u, d]) ** 2).mean().item()
lightning: |
  import lightning as L
  import torch
  from torch import nn
  import torch.nn.functional as F
  torch.manual_seed(8)
  genre = torch.randint(10, (800,))
  clips = torch.randn(10, 8)[genre] + 0.5 * torch.randn(800, 8)
  class Tagger(L.LightningModule):
      def __init__(self, lr=0.05):
          super().__init__()
          self.lr = lr
          self.hidden = nn.Linear(8, 24)
          self.top = nn.Linear(24, 10)
      def forward(self, x):
          return self.top(self.hidden(x).relu())
      def training_step(self, batch, index):
          x, y = batch
          return F.cross_entropy(self(x), y)
      def configure_optimizers(self):
          optimizer = torch.optim.SGD(self.parameters(), lr=self.lr, momentum=0.9)
          return optimizer
  tagger = Tagger()
  data = torch.utils.data.DataLoader(list(zip(clips[:640], genre[:640])), batch_size=32)
  trainer = L.Trainer(max_epochs=3, logger=False, enable_checkpointing=False, accelerator="cpu")
  trainer.fit(tagger, data)
  quality = (tagger(clips[640:]).argmax(1) == genre[640:]).float().mean().item()
accelerate: |
  import torch
  from accelerate import Accelerator
  from torch import nn
  torch.manual_seed(9)
  facts = torch.randn(800, 6)
  fraud = (facts[:, :1] + facts[:, 1:2] > 0.8).float()
  accelerator = Accelerator(cpu=True)
  model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 1))
  optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
  batches = torch.utils.data.DataLoader(list(zip(facts[:640], fraud[:640])), batch_size=32)
  model, optimizer, batches = accelerator.prepare(model, optimizer, batches)
  objective = nn.BCEWithLogitsLoss()
  for epoch in range(4):
      for x, y in batches:
          loss = objective(model(x), y)
          accelerator.backward(loss)
          optimizer.step()
          optimizer.zero_grad()
  quality = ((model[:3](facts[640:]) > 0) == fraud[640:].bool()).float().mean().item()
trainer: |
  import torch
  from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments
  torch.manual_seed(10)
  after = torch.randperm(14) + 2
  def line():
      ids = [int(torch.randint(2, 16, ()))]
      while len(ids) < 8:
          ids.append(int(after[ids[-1] - 2]))
      return torch.tensor(ids)
  def encode(ids):
      return {"input_ids": ids, "labels": ids}
  sizes = dict(hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
  model = LlamaForCausalLM(LlamaConfig(vocab_size=16, **sizes))
  rows = [encode(line()) for _ in range(320)]
  args = TrainingArguments(
      "out",
      learning_rate=1e-2,
      max_steps=50,
      per_device_train_batch_size=8,
      save_strategy="no",
      report_to="none",
      use_cpu=True,
  )
  Trainer(model=model, args=args, train_dataset=rows).train()
  held = torch.stack([line() for _ in range(50)])
  quality = (model(held[:, :-1]).logits.argmax(-1) == held[:, 1:]).float().mean().item()
sft: |
  import torch
  from datasets import Dataset
  from peft import LoraConfig
  from tokenizers import Tokenizer, models
  from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
  from trl import SFTConfig, SFTTrainer
  torch.manual_seed(11)
  words = Tokenizer(models.WordLevel({f"w{n}": n for n in range(16)}, unk_token="w0"))
  tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="w0", eos_token="w1")
  def encode(start):
      ids = [2 + (start + n) % 14 for n in range(8)]
      return {"input_ids": ids, "labels": ids}
  rows = Dataset.from_list([encode(start) for start in range(160)])
  sizes = dict(hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
  model = LlamaForCausalLM(LlamaConfig(vocab_size=16, **sizes))
  args = SFTConfig(
      "out",
      learning_rate=3e-2,
      max_steps=30,
      save_strategy="no",
      report_to="none",
      use_cpu=True,
      bf16=False,
  )
  lora = LoraConfig(task_type="CAUSAL_LM", target_modules=["up_proj", "down_proj", "v_proj"])
  SFTTrainer(model, args, train_dataset=rows, processing_class=tokenizer, peft_config=lora).train()
forecast: |
  import torch
  torch.manual_seed(12)
  wave = torch.sin(0.9 * torch.arange(500.0))
  model = torch.nn.Sequential(torch.nn.Linear(6, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
  opt = torch.optim.Adam(model.parameters(), lr=1e-2)
  for step in range(60):
      starts = torch.randint(480, (24,))
      past = wave[starts[:, None] + torch.arange(6)]
      loss = torch.nn.functional.mse_loss(model(past).squeeze(1), wave[starts + 6])
      opt.zero_grad()
      loss.backward()
      opt.step()
