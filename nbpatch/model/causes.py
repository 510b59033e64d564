"""The causes of a stuck loss that can show without a run, each with what shows it."""

from __future__ import annotations

SHOWN_BY = {
    "softmax-before-cross-entropy": "A softmax or sigmoid is the last operation before the loss.",
    "sigmoid-before-bce-with-logits": "A sigmoid or softmax is the last operation before the loss.",
    "relu-on-output": "A ReLU is the last operation before a loss on logits.",
    "nll-without-log": "`NLLLoss` is given a softmax's or a linear layer's output.",
    "softmax-wrong-dim": "The softmax before the loss has `dim=0`, on a loader's batches.",
    "loss-shape-broadcast": "torch's warning about the target's size is in the saved outputs.",
    "targets-out-of-range": "A binary cross-entropy was printed, and is negative.",
    "all-labels-ignored": "A Trainer logged a loss of exactly 0 from the start.",
    "labels-shifted-twice": "A transformers causal model gets `x[:-1]`, and `x[1:]` as labels.",
    "missing-activation": "The model is linear layers alone, and its saved loss is stuck.",
    "batch-first-mismatch": "A time-first recurrent layer gets batches, and is read as `[:, -1]`.",
    "left-in-eval-mode": "No `train()` follows `eval()`, and the model has dropout or batch norm.",
    "step-outside-batch-loop": "Each batch's loss or gradient is overwritten before the step.",
    "gradients-cleared-before-step": "`zero_grad()` comes between `backward()` and `step()`.",
    "gradients-not-cleared": "Nothing clears the gradients in the loop that steps.",
    "no-gradient": "The loss is detached before `backward()`.",
    "not-in-optimizer": "Layers are in a plain list, or are made after the optimizer.",
    "scheduler-stepped-per-batch": "A scheduler that is sized in epochs steps in the batch loop.",
    "scheduler-not-stepped": "A scheduler that lowers the first rate is never stepped.",
    "warmup-longer-than-run": "The warmup has more steps than the run.",
    "lr-zero": "The rate comes to 0.",
    "clip-before-unscale": "No `unscale_()` comes before the clip.",
    "fp16-adam-eps": "The model is cast to float16, and Adam keeps its default `eps`.",
    "out-of-memory": "A saved traceback says that memory ran out.",
    "non-finite": "The saved loss is NaN or infinite.",
    "loss-stuck": "The saved loss is flat at ln(classes), or the optimizer never steps.",
}
