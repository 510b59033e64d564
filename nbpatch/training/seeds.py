"""The calls that seed a program's random numbers."""

from __future__ import annotations

from nbpatch.analysis.numeric import counters
from nbpatch.analysis.values import Call, Default, Value
from nbpatch.training.program import Program
from nbpatch.training.setting import Setting, absent, traced

TORCH_PACKAGES = ("torch", "transformers", "lightning", "pytorch_lightning", "accelerate", "trl")
# Each package's own generator, and the function that seeds it.
GENERATORS = {"random": "random.seed", "numpy": "numpy.random.seed", "torch": "torch.manual_seed"}
ALIASES = {"torch.random.manual_seed": "torch.manual_seed"}
DEVICE_SEEDS = ("torch.cuda.manual_seed", "torch.cuda.manual_seed_all", "torch.mps.manual_seed")
SEEDS_ALL = ("seed_everything", "set_seed")


def seeded_by(call: Call) -> list[str]:
    name = ALIASES.get(call.name, call.name)
    if call.short_name in SEEDS_ALL and name.partition(".")[0] in TORCH_PACKAGES:
        return list(GENERATORS)
    if name in DEVICE_SEEDS:
        return ["device"]
    return [package for package, function in GENERATORS.items() if function == name]


def seeds_given(program: Program, until: int) -> dict[Call, Value]:
    calls = program.calls("seed", "manual_seed", "manual_seed_all", *SEEDS_ALL)
    given = (call for call in calls if call.moment.live and call.arguments and call.time < until)
    return {call: call.arguments[0] for call in given if seeded_by(call)}


def is_fixed(call: Call, seed: Value) -> bool:
    """One that differs from turn to turn is there for another reason."""
    return not counters(seed) and not any(f.kind in ("loop", "turn") for f in call.moment.path)


def seed_setting(program: Program, start: int, own: Value | None) -> Setting:
    """The last seed of torch's generator before training, and the framework's `own`."""
    given = seeds_given(program, start)
    values = [seed for call, seed in given.items() if "torch" in seeded_by(call)][-1:]
    if own and not (values and isinstance(own, Default)):
        values.append(own)
    return traced(values) if values else absent("nothing seeds torch before training")
