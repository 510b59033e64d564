"""The values of one recipe's parameters, as its steps read them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from nbpatch.model.errors import NbpatchError
from nbpatch.model.frozen import frozen
from nbpatch.model.wording import unknown
from nbpatch.recipe.model import ROLES
from nbpatch.recipe.nodes import Node
from nbpatch.recipe.template import Placeholder, substitute, write_value
from nbpatch.recipe.values import Code, Value, ValueType, parse_expression

_YAML_WORDS = {"true": "True", "false": "False", "null": "None"}
_REFERENCE = re.compile(r"\$([A-Za-z_]\w*)|\$\{([a-z_]\w*)\}")


@frozen
class Argument:
    """Text as it was typed, and how to blame where it came from.

    While a recipe is checked on load, a parameter with no default has no text.
    """

    text: str | None
    error: Callable[[str], NbpatchError]

    def parse(self, value_type: ValueType) -> Value:
        try:
            return value_type.stand_in() if self.text is None else value_type.parse(self.text)
        except ValueError as error:
            raise self.error(str(error)) from None


@frozen
class ParameterValues:
    types: Mapping[str, ValueType]
    arguments: Mapping[str, Argument]

    def argument(self, node: Node, label: str) -> Argument:
        """A scalar's text, with the parameters that it names filled in."""
        text = node.text()
        if whole := _REFERENCE.fullmatch(text):
            name = whole[1] or whole[2]
            if name in self.arguments:
                return self.arguments[name]
            if not name.isupper():
                raise node.error(unknown("parameter", name, self.arguments))

        def text_of(reference: re.Match[str]) -> str:
            argument = self.arguments.get(reference[1] or reference[2])
            return reference[0] if argument is None else argument.text or "1"

        return Argument(_REFERENCE.sub(text_of, text), lambda why: node.error(f"{label}: {why}"))

    def value(self, node: Node, label: str, value_type: ValueType) -> Value:
        return self.pass_on(node, label, value_type).parse(value_type)

    def pass_on(self, node: Node, label: str, value_type: ValueType) -> Argument:
        """The argument that `node` gives to something of `value_type`."""
        if value_type.kind == "code":
            return Argument(self.code(node), lambda why: node.error(f"{label}: {why}"))
        return self.argument(node, label)

    def expression(self, node: Node, label: str) -> str:
        """One Python expression. YAML's `true`, `false` and `null` mean Python's."""
        source = self.code(node)
        source = _YAML_WORDS.get(source, source) if node.is_plain else source
        try:
            parse_expression(source)
        except ValueError as error:
            hint = """A string needs quotes inside YAML's own: '"text"'."""
            raise node.error(f"{label}: {error}", hint) from None
        return source

    def code(
        self, node: Node, *, roles: bool | tuple[str, ...] = False, captures: bool = False
    ) -> str:
        """A scalar's Python with the parameters filled in. Roles and captures stay as they are."""
        code = node.text().replace("\r\n", "\n").strip("\n").rstrip()
        known = [*self.arguments, *(ROLES if roles is True else roles or ())]

        def text_for(placeholder: Placeholder) -> str | None:
            name = placeholder.name
            if name in self.arguments and not placeholder.is_many:
                argument = self.arguments[name]
                value = argument.parse(self.types[name])
                if argument.text is None:
                    # Stand-ins differ, or `find: $old` would seem the same as `replace: $new`.
                    value = Code(f"_{name}")
                try:
                    return write_value(value, placeholder, code)
                except ValueError as error:
                    raise argument.error(str(error)) from None
            if not placeholder.is_code or (captures and is_capture(name)):
                return None
            if placeholder.is_many:
                raise node.error("`$$$` takes an upper-case name, and only in a `rewrite`.")
            if name not in known:
                raise node.error(
                    unknown("parameter or role" if roles else "parameter", name, known)
                )
            return f"${name}"

        return substitute(code, text_for)


def is_capture(name: str) -> bool:
    return name == name.upper()
