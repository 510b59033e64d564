"""Record what each optimizer step did: its rates, its gradients and the weights that it left."""

import contextlib
from dataclasses import dataclass, field

import torch
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)


@dataclass
class Update:
    rates: list[float]
    raw_norm: float  # of what the backward passes gave, unscaled
    used_norm: float
    drift: float  # 0 if the used gradient points the way the raw one does
    smoothings: set[float]
    backward_passes: int
    weights: torch.Tensor = None  # after the step


@dataclass
class Run:
    optimizer: Optimizer
    updates: list[Update] = field(default_factory=list)

    @property
    def rates(self):
        return [max(update.rates) for update in self.updates]

    @property
    def smoothings(self):
        return set().union(*(update.smoothings for update in self.updates))

    def option(self, name):
        return [group.get(name) for group in self.optimizer.param_groups]


@dataclass
class Training:
    """One run for each optimizer that took a step, and the variables left at the end."""

    runs: list[Run]
    variables: dict

    @property
    def run(self):
        (only,) = self.runs
        return only

    @property
    def updates(self):
        return self.run.updates

    def __getitem__(self, name):
        return self.variables[name]


def weights(model):
    return _joined(model.parameters())


class Recorder:
    def __init__(self):
        self.runs = {}
        self.optimizers = []
        self.raw = {}
        self.scale = 1.0
        self.smoothings, self.passes, self.stepped = set(), 0, False

    @contextlib.contextmanager
    def watching(self, monkeypatch):
        def wrap(owner, name, wrapper):
            real = getattr(owner, name)
            monkeypatch.setattr(owner, name, lambda *args, **kw: wrapper(real, *args, **kw))

        wrap(Optimizer, "__init__", self._created)
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.amp.GradScaler, "scale", self._scaled)
        wrap(torch.nn.functional, "cross_entropy", self._cross_entropy)
        with (
            register_optimizer_step_pre_hook(self._stepping),
            register_optimizer_step_post_hook(self._stepped),
        ):
            yield

    def _created(self, real, optimizer, *args, **kwargs):
        self.optimizers.append(optimizer)
        self.passes = 0  # Those of an earlier model are not this one's.
        real(optimizer, *args, **kwargs)

    def _scaled(self, real, scaler, loss):
        self.scale = scaler.get_scale()
        return real(scaler, loss)

    def _cross_entropy(self, real, *args, **kwargs):
        loss = real(*args, **kwargs)
        if loss.requires_grad:
            self._start_window()
            self.smoothings.add(args[7] if len(args) > 7 else kwargs.get("label_smoothing", 0.0))
        return loss

    def _start_window(self):
        if self.stepped:
            self.smoothings, self.passes, self.stepped = set(), 0, False

    def _backward(self, real, *args, **kwargs):
        self._start_window()
        held = {each for optimizer in self.optimizers for each in _parameters(optimizer)}
        before = {each: each.grad.clone() for each in held if each.grad is not None}
        real(*args, **kwargs)
        for each in held:
            if each.grad is not None:
                old = before.get(each)
                if old is None or not old.any():
                    self.raw[each] = each.grad / self.scale
                else:
                    self.raw[each] = self.raw.get(each, old) + (each.grad - old) / self.scale
        self.passes, self.scale = self.passes + 1, 1.0

    def _stepping(self, optimizer, args, kwargs):
        """Lightning computes the gradients inside the step, in a closure."""
        closure = kwargs.get("closure") or (args[1] if len(args) > 1 else None)
        if closure is None:
            return self._record(optimizer)

        def recorded():
            loss = closure()
            self._record(optimizer)
            return loss

        return args[:1], {"closure": recorded}

    def _record(self, optimizer):
        trained = [each for each in _parameters(optimizer) if each.grad is not None]
        raw = _joined(self.raw.get(each, each.grad) for each in trained)
        used = _joined(each.grad for each in trained)
        update = Update(
            [float(group["lr"]) for group in optimizer.param_groups],
            raw.norm().item(),
            used.norm().item(),
            1 - torch.cosine_similarity(raw, used, dim=0).item() if raw.any() else 0.0,
            self.smoothings,
            self.passes,
        )
        self.runs.setdefault(optimizer, Run(optimizer)).updates.append(update)
        self.stepped = True

    def _stepped(self, optimizer, args, kwargs):
        if optimizer in self.runs:
            self.runs[optimizer].updates[-1].weights = _joined(_parameters(optimizer))


def _joined(tensors):
    return torch.cat([torch.zeros(0), *(each.detach().flatten().cpu() for each in tensors)])


def _parameters(optimizer):
    return [each for group in optimizer.param_groups for each in group["params"]]
