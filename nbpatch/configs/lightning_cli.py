"""`LightningCLI`, which makes the model, the data and the trainer from options and YAML files."""

from __future__ import annotations

from nbpatch.analysis import calls, members, stores
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.values import Arguments, Const, Holder, Instance, Ref, Table, Value
from nbpatch.analysis.words import typed
from nbpatch.configs import loading, omegaconf, records
from nbpatch.configs.command_line import UNRESOLVED, flags_in, words_of
from nbpatch.configs.hydra import locate
from nbpatch.configs.loading import UnreadableConfig
from nbpatch.configs.omegaconf import Node

# Where a class that is given by its short name is looked for.
HOMES = {"optimizer": "torch.optim", "lr_scheduler": "torch.optim.lr_scheduler"}


class Configured(Value):
    """The `configure_optimizers` that the CLI gives a model whose optimizer is in the config."""

    def __init__(self, config: Node, model: Value) -> None:
        super().__init__()
        self.config, self.model = config, model

    def call(self, machine: Machine) -> Value:
        made = [
            calls.call(machine, members.attribute(machine, self.model, "parameters"), Arguments([]))
        ]
        for section in HOMES:
            if part := self.config.store.get(section):
                made.append(_make(machine, None, part, section, made[-1:]))
        return machine.table("dict", zip(HOMES, made[1:], strict=False))


def run(invocation: Invocation, package: str) -> Value | None:
    machine, words = (
        invocation.machine,
        words_of(invocation.machine, invocation.keywords.get("args")),
    )
    if words is None:
        raise UnreadableConfig(UNRESOLVED)
    config = _read_config(invocation, words)
    model, data = (
        _make(machine, invocation.argument(keyword, position), config.store.get(section), section)
        for position, (keyword, section) in enumerate(
            [("model_class", "model"), ("datamodule_class", "data")]
        )
    )
    kind = invocation.keywords.get("trainer_class") or Ref(
        f"{package}.Trainer", None, machine.moment
    )
    trainer = _make(machine, kind, config.store.get("trainer"), "trainer")
    if config.store.get("optimizer", None) and isinstance(model.root, Instance):
        machine.write(model.root.store, "configure_optimizers", Configured(config, model))
    fits = not words or any(word.known == "fit" for word in words)
    if fits and invocation.keywords.get("run", Const(True)).known is True:
        arguments = Arguments([model], {"datamodule": data} if data.known is not None else {})
        calls.call(machine, members.attribute(machine, trainer, "fit"), arguments)
    return machine.namespace(
        [("model", model), ("datamodule", data), ("trainer", trainer)], open=True
    )


def _read_config(invocation: Invocation, words: list[Value]) -> Node:
    machine, config = invocation.machine, Node(invocation.machine, None)
    if defaults := invocation.keywords.get("trainer_defaults"):
        omegaconf.put(machine, config, "trainer", defaults)
    options = invocation.keywords.get("parser_kwargs", Const(None))
    keys = ("default_config_files", "fit.default_config_files")
    listed = [each.root for key in keys if (each := omegaconf.select(machine, options, key))]
    paths = [path for each in listed if isinstance(each, Table) for path in each.values()]
    for flag, word in [*(("--config", path) for path in paths), *flags_in(words)]:
        if flag in ("--config", "-c"):
            content = loading.load_path(machine, word, loading.parse_yaml_12)
            omegaconf.merge(machine, config, omegaconf.select(machine, content, "fit") or content)
        elif word:
            key = flag.lstrip("-")
            section = config.store.get(key.partition(".")[0])
            if key in ("model", "data", *HOMES):
                key += ".class_path"
            elif (
                section
                and omegaconf.select(machine, section, "class_path")
                and ".init_args." not in key
            ):
                key = key.replace(".", ".init_args.", 1)
            omegaconf.put(machine, config, key, typed(word))
    return config


def _make(
    machine: Machine,
    kind: Value | None,
    section: Value | None,
    name: str,
    args: list[Value] | None = None,
) -> Value:
    """An object from its section, which holds its arguments, or `class_path` and `init_args`."""
    if section and (path := omegaconf.select(machine, section, "class_path")):
        dotted = str(path.known)
        kind = locate(
            machine, dotted if "." in dotted else f"{HOMES.get(name, '__main__')}.{dotted}"
        )
        section = omegaconf.select(machine, section, "init_args")
    if not kind or kind.known is None:
        return (
            Const(None)
            if name == "data"
            else machine.unknown(f"the command line chooses the {name}")
        )
    holder = section.root if section else None
    entries = stores.entries(machine, holder) if isinstance(holder, Holder) else []
    given = {str(key): value for key, value in entries}
    if args:
        return calls.call(machine, kind, Arguments(args, given))
    return records.build(
        machine, kind, {f"{name}.{key}": each for key, each in given.items()}, None, f"{name}."
    )
