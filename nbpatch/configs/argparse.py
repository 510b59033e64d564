"""argparse: a parser's defaults, with what a known command line gives in their place."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from nbpatch.analysis import effects, members
from nbpatch.analysis.machine import Invocation, Machine, merge
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.operators import operate
from nbpatch.analysis.overrides import Overridable
from nbpatch.analysis.values import UNKNOWN, Const, Holder, Instance, Table, Value
from nbpatch.analysis.words import typed
from nbpatch.configs.command_line import UNRESOLVED, flags_in, words_of

SWITCHES = {"store_true": True, "store_false": False}
GROUPS = ("add_argument_group", "add_mutually_exclusive_group")


@dataclass
class Option:
    names: list[str]
    dest: str
    keywords: dict[str, Value]

    def known(self, keyword: str) -> object:
        return self.keywords[keyword].known if keyword in self.keywords else None


@dataclass
class Commands:
    dest: Hashable = None
    parsers: dict[Hashable, Parser] = field(default_factory=dict)


class Parser(Holder):
    """Its store holds the defaults, so that branches and unknown code affect them as usual."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(None, machine.moment, machine.tick())
        self.store = Scope(machine.time)
        self.options: list[Option] = []
        self.commands = Commands()


def make_parser(invocation: Invocation) -> Parser:
    parser, parents = Parser(invocation.machine), invocation.keywords.get("parents")
    for parent in parents.root.values() if parents and isinstance(parents.root, Table) else ():
        if isinstance(parent.root, Parser):
            parser.options += parent.root.options
            for key, value in parent.root.store.items():
                parser.store.put(key, value, invocation.machine.time)
    return parser


def call_method(invocation: Invocation, parser: Parser, name: str) -> Value:
    machine = invocation.machine
    if name == "add_argument":
        _add_option(invocation, parser)
    elif name == "set_defaults":
        if invocation.open:
            effects.overwrite(machine, parser, "its default is set from an unresolved mapping")
        for key, value in invocation.keywords.items():
            machine.write(parser.store, ("default", key), value)
    elif name == "add_subparsers":
        parser.commands.dest = invocation.keywords.get("dest", Const(None)).known
    elif name == "add_parser" and invocation.args:
        child = parser.commands.parsers[invocation.args[0].known] = make_parser(invocation)
        machine.write(parser.store, ("command", invocation.args[0].known), child)
        return child
    elif name.startswith("parse_"):
        parsed = parse(invocation, parser)
        rest = machine.table(
            "list", (), open=words_of(machine, invocation.argument("args", 0)) != []
        )
        return machine.table("list", enumerate([parsed, rest])) if "known" in name else parsed
    elif name not in GROUPS:
        return machine.unknown(f"it is the result of {name}")
    return parser


def _add_option(invocation: Invocation, parser: Parser) -> None:
    machine, keywords = invocation.machine, invocation.keywords
    names = [name.known for name in invocation.args if isinstance(name.known, str)]
    if not names:
        parser.store.open = True
        return
    longest = next((name for name in names if name.startswith("--")), names[0])
    dest = keywords.get("dest", Const(longest.lstrip("-").replace("-", "_"))).known
    option, key = Option(names, dest, keywords), ("default", dest)
    is_first = all(each.dest != dest for each in parser.options)
    parser.options.append(option)
    action = str(option.known("action"))
    default = keywords.get("default") or parser.store.get(key)
    if not default and invocation.open:
        default = machine.unknown(f"the default of {longest} may be among what is unpacked")
    if is_first or not parser.store.get(key):
        unset = Const(not SWITCHES[action] if action in SWITCHES else None)
        machine.write(parser.store, key, default or unset)


def parse(invocation: Invocation, parser: Parser) -> Value:
    machine, target = invocation.machine, invocation.argument("namespace", 1)
    words = words_of(machine, invocation.argument("args", 0))
    defaults, given = _values(machine, parser, words)
    if not target or target.known is None:
        return machine.namespace((defaults | given).items(), parser.store.open)
    if not isinstance(target.root, Instance):
        return effects.doubt(machine, target, "argparse fills it in")
    for key, value in (defaults | given).items():
        if key in given or not members.own_attribute(machine, target, str(key)):
            members.set_member(machine, target, key, value)
    return target


def _values(
    machine: Machine, parser: Parser, words: list[Value] | None
) -> tuple[dict[Hashable, Value], dict[Hashable, Value]]:
    """The defaults, and what the command line gives."""
    entries = parser.store.items()
    defaults = {
        key[1]: value for key, value in entries if isinstance(key, tuple) and key[0] == "default"
    }
    given: dict[Hashable, Value] = {}
    if words is None or any(str(word.known).startswith("@") for word in words):
        return {}, {
            key: effects.any_of(machine, [old], UNRESOLVED) for key, old in defaults.items()
        }
    for option in parser.options:
        if option.dest not in defaults:
            continue
        default = defaults[option.dest]
        is_positional = not option.names[0].startswith("-")
        if option.known("required") or (is_positional and (words or not option.known("nargs"))):
            default = machine.unknown(f"{option.names[-1]} is given on the command line")
        elif isinstance(default.known, str):
            default = _converted(machine, option, default)
        defaults[option.dest] = Overridable(default, option.names[-1])
    for flag, word in flags_in(words):
        exact = [each for each in parser.options if flag in each.names]
        for option in exact or [each for each in parser.options if _abbreviates(flag, each)]:
            action = option.known("action")
            if action is UNKNOWN and word:  # an action of the program's own may set anything
                given |= {key: machine.unknown(f"{flag} may change it") for key in defaults}
            given[option.dest] = _given(machine, option, word)
    return _with_commands(machine, parser.commands, words, defaults), given


def _abbreviates(flag: str, option: Option) -> bool:
    return flag.startswith("--") and any(name.startswith(flag) for name in option.names)


def _given(machine: Machine, option: Option, word: Value | None) -> Value:
    action = str(option.known("action") or "store")
    if action in SWITCHES:
        return Const(SWITCHES[action])
    if action == "store" and word and option.known("nargs") in (None, "?"):
        return _converted(machine, option, word)
    return option.keywords.get("const") or machine.unknown(UNRESOLVED)


def _converted(machine: Machine, option: Option, word: Value) -> Value:
    kind = getattr(option.keywords["type"].root, "name", "") if "type" in option.keywords else "str"
    if kind in ("int", "float"):
        return typed(word)
    is_text = kind in ("str", "pathlib.Path")
    return word if is_text else machine.unknown(f"{option.names[-1]} is converted by a function")


def _with_commands(
    machine: Machine, commands: Commands, words: list[Value], values: dict[Hashable, Value]
) -> dict[Hashable, Value]:
    """Add the options of the subcommand that is given or, with none, of each as a choice."""
    named = next((word for word in words if word.known in commands.parsers), None)
    command = named or machine.unknown("it depends on the subcommand")
    merged: dict[Hashable, Value] = {}
    for name, parser in commands.parsers.items():
        if not named or name == named.known:
            defaults, given = _values(machine, parser, words)
            test = operate("Eq", command, Const(name))
            for key, value in (defaults | given).items():
                other = merged.get(key) or (None if named else values.get(key))
                merged[key] = merge(test, None, value, other, parser.store) or value
    return values | merged | ({commands.dest: command} if commands.dest else {})
