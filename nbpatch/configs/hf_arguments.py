"""transformers' `HfArgumentParser` and TRL's `TrlParser`, which fill dataclasses."""

from __future__ import annotations

from nbpatch.analysis import containers
from nbpatch.analysis.machine import Invocation
from nbpatch.analysis.values import Call, Class, Const, Table, Value
from nbpatch.configs import json_toml, loading, records

PARSERS = ("HfArgumentParser", "TrlParser")
FILE_READERS = {"parse_json_file": json_toml.parse_json, "parse_yaml_file": loading.parse_yaml}
LINE_READERS = ("parse_args_into_dataclasses", "parse_args_and_config")


def call_method(invocation: Invocation, parser: Call, name: str) -> Value | None:
    machine, types = invocation.machine, parser.argument("dataclass_types", 0)
    source = next(iter([*invocation.args, *invocation.keywords.values()]), None)
    given: dict[str, Value] = {}
    if name in FILE_READERS:
        source = loading.load_path(machine, source, FILE_READERS[name])
    elif name in LINE_READERS:
        given = records.options_given(machine, invocation.argument("args", 0))
        path = given.pop("config", None) if name == "parse_args_and_config" else None
        source = loading.load_path(machine, path, loading.parse_yaml_12) if path else None
    elif name != "parse_dict":
        return None
    table = machine.table("dict", ())
    if source:
        containers.merge_into(machine, table, source)
    if table.open or not types:
        return None
    given = {str(key): value for key, value in table.store.items()} | given
    results = []
    for kind in types.root.values() if isinstance(types.root, Table) else [types]:
        results.append(made := records.build(machine, kind, given))
        if source and isinstance(made, Call) and not isinstance(kind.root, Class):
            # A keyword that is to be added goes in the dict that the others come from.
            made.node, made.moment = source.root.node, source.root.moment or made.moment
    if invocation.keywords.get("return_remaining_strings", Const(False)).known:
        results.append(machine.table("list", (), open=True))
    return machine.table("list", enumerate(results))
