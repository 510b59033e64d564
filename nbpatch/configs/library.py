"""Gives each call of a config library to its reader."""

from __future__ import annotations

import ast
from collections.abc import Callable

from nbpatch.analysis import calls, external
from nbpatch.analysis.library import Library
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.moments import Unit
from nbpatch.analysis.values import Arguments, Call, Const, Ref, Value, as_call, as_op, package_of
from nbpatch.configs import (
    argparse,
    deepspeed,
    fire,
    hf_arguments,
    hydra,
    lightning_cli,
    loading,
    omegaconf,
    records,
)
from nbpatch.configs.command_line import words_of
from nbpatch.configs.loading import UnreadableConfig
from nbpatch.model.problem import Note

FUNCTIONS: dict[str, Callable[[Invocation], Value | None]] = {
    **loading.FUNCTIONS,
    "argparse.ArgumentParser": argparse.make_parser,
    "fire.Fire": fire.run,
    "typer.run": fire.run,
    "typer.Option": fire.typer_option,
    "tyro.cli": records.cli,
    "simple_parsing.parse": records.cli,
}
PASS_THE_PARSER_ON = ("add_argparse_args", "add_config_arguments")
# `work_out` is asked only about these packages and names.
PACKAGES = {"copy", "hydra", "marimo", "omegaconf", "ruamel"}
PACKAGES |= {dotted.partition(".")[0] for dotted in FUNCTIONS}
FROM_ANY_PACKAGE = {"LightningCLI", *PASS_THE_PARSER_ON, *hf_arguments.PARSERS}
READERS = ("click", "hydra", "marimo", "omegaconf", "toml", "tomli", "tomlkit", "tomllib", "tyro")


class ConfigLibrary(Library):
    """`problems` say which configs could not be read, for a file in which no run is found."""

    def reset(self) -> None:
        self.problems: list[Note] = []
        self._hydra = hydra.State()
        self._marimo: Unit | None = None

    def only_reads(self, package: str, name: str) -> bool:
        return package in READERS

    def may_work_out(self, package: str, name: str) -> bool:
        return package in PACKAGES or name in FROM_ANY_PACKAGE

    def work_out(self, invocation: Invocation, callee: Value) -> Value | None:
        root = callee.root
        try:
            if isinstance(root, Ref):
                return self._function(invocation, root.name)
            if method := as_op(root, "attr"):
                return self._method(invocation, method.operands[0], method.operands[1].known)
        except UnreadableConfig as error:
            return self._failed(invocation, callee, error)
        if isinstance(root, hydra.Main):
            return self._hydra_main(invocation, root)
        return root.call(invocation.machine) if isinstance(root, lightning_cli.Configured) else None

    def _failed(self, invocation: Invocation, callee: Value, error: UnreadableConfig) -> Call:
        arguments = Arguments(invocation.args, invocation.keywords, invocation.open)
        failed = external.record(invocation.machine, callee, arguments, invocation.node)
        failed.failure = str(error)
        if failed.package != "json":  # which mostly loads data
            self._note(invocation.machine, failed.failure)
        return failed

    def _note(self, machine: Machine, message: str) -> None:
        if machine.live:
            self.problems.append(Note(message, machine.moment.place))

    def _function(self, invocation: Invocation, dotted: str) -> Value | None:
        if dotted in FUNCTIONS:
            return FUNCTIONS[dotted](invocation)
        package, name = dotted.partition(".")[0], dotted.rpartition(".")[2]
        first = invocation.args[0] if invocation.args else None
        if package == "omegaconf" and name in omegaconf.FUNCTIONS:
            return omegaconf.FUNCTIONS[name](invocation)
        if package == "hydra":
            result = hydra.call(invocation, self._hydra, name)
            if first and name == "instantiate" and not result:
                self._note(
                    invocation.machine, f"Hydra's config does not say what `{first.text}` is"
                )
            return result
        if package == "copy" and first and isinstance(first.root, omegaconf.Node):
            return omegaconf.copy(invocation.machine, first.root)
        if name == "LightningCLI":
            return lightning_cli.run(invocation, package)
        if dotted == "marimo.App" and not invocation.machine.unit.module:
            self._marimo = invocation.machine.unit
        return first if name in PASS_THE_PARSER_ON else None

    def _method(self, invocation: Invocation, owner: Value, name: str) -> Value | None:
        if isinstance(owner.root, argparse.Parser):
            return argparse.call_method(invocation, owner.root, name)
        if isinstance(owner.root, omegaconf.Node):
            return omegaconf.call_method(invocation, owner.root, name)
        if not (made := as_call(owner)):
            return None
        if made.short_name in hf_arguments.PARSERS:
            return hf_arguments.call_method(invocation, made, name)
        if made.package == "hydra" and name == "store":
            return hydra.call(invocation, self._hydra, name)
        return (
            loading.load_ruamel(invocation) if (made.package, name) == ("ruamel", "load") else None
        )

    def _hydra_main(self, invocation: Invocation, main: hydra.Main) -> Value:
        machine = invocation.machine
        try:
            config = next(iter(invocation.args), None) or hydra.compose(
                machine, self._hydra, main.folder, main.name, words_of(machine)
            )
        except UnreadableConfig as error:
            config = self._failed(invocation, Ref("hydra.compose", None, machine.moment), error)
        return calls.call(machine, main.function, Arguments([config]), invocation.node)

    def call(self, machine: Machine, call: Call) -> Value | None:
        if not call.name:
            return None
        if call.name == "deepspeed.initialize":
            deepspeed.add_optimizer(machine, call)
        elif "deepspeed" in call.keywords and call.short_name.endswith(("Arguments", "Config")):
            deepspeed.override_arguments(machine, call)
        return loading.note_dump(machine, call) if call.package in loading.FORMATS else None

    def decorate(self, machine: Machine, node: ast.expr, by: Value, target: Value) -> Value | None:
        root = by.root
        if isinstance(root, Ref) and root.name == "hydra.main":
            return hydra.decorate(machine, node, target)
        if isinstance(root, Ref) and root.name == "click.option":
            return fire.click_option(machine, node, target)
        if isinstance(root, Ref) and root.name in ("pyrallis.wrap", "draccus.wrap"):
            return records.wrap(machine, node, target)
        is_cell = package_of(by) == "marimo" and by.text == "app.cell"
        return Const(None) if is_cell else None

    def finish(self, machine: Machine) -> None:
        if self._marimo:
            from nbpatch.configs import marimo

            marimo.run_cells(machine, self._marimo)
