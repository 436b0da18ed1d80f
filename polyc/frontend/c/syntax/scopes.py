"""What names mean: declarations, the scopes that hold them, and their types."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Literal

from pycparser import c_ast

from polyc.frontend.c.syntax import constants
from polyc.frontend.c.syntax.datatypes import INT, UNSIGNED, Array, CType, Dialect, Foreign, Pointer, Record
from polyc.frontend.c.syntax.parsing import FOREIGN_TYPE


@dataclass(eq=False)
class Declaration:
    """One named thing. `spelling` is a C expression for it, and `position` the token that names it.

    "automatic" variables and "parameter"s belong to one call of a function. A "member" of a structure is reached
    through its `owner`. The `initializer` is a span of tokens.
    """

    name: str
    type: CType
    kind: Literal["automatic", "parameter", "static", "member", "typedef", "enumerator", "function"]
    scope: Scope
    spelling: str
    position: int = 0
    value: int | None = None
    initializer: range | None = None
    owner: Declaration | None = None
    #: Is it out of reach of other files, or constant?
    is_private: bool = True
    #: A parameter declared as an array keeps that type here, for its extent.
    written_as: CType | None = None
    members: dict[str, Declaration] = field(default_factory=dict)


class Scope:
    def __init__(self, parent: Scope | None, dialect: Dialect | None = None) -> None:
        self.parent = parent
        self.dialect: Dialect = parent.dialect if parent else dialect or Dialect()
        self.names: dict[str, Declaration] = {}
        self.tags: dict[str, CType] = {}

    def find(self, name: str) -> Declaration | None:
        return self.names.get(name) or (self.parent.find(name) if self.parent else None)

    def find_tag(self, tag: str) -> CType | None:
        return self.tags.get(tag) or (self.parent.find_tag(tag) if self.parent else None)

    def is_type(self, name: str) -> bool:
        if name in self.names:
            return self.names[name].kind == "typedef"
        return self.parent is not None and self.parent.is_type(name)

    def declare(self, node: Any, is_parameter: bool = False) -> Declaration | None:
        """Enter a `Decl` or a `Typedef`. One that only defines a tag declares no name."""
        ctype = self.type_of(node.type)
        if node.name is None:
            return None
        declaration = Declaration(node.name, ctype, "automatic", self, node.name)
        if isinstance(node, c_ast.Typedef):
            declaration.kind = "typedef"
        elif is_parameter:
            declaration.kind, declaration.written_as = "parameter", ctype
            if isinstance(ctype, Array):
                declaration.type = Pointer(ctype.target, "restrict" in getattr(node.type, "dim_quals", ()))
        elif isinstance(node.type, c_ast.FuncDecl):
            declaration.kind = "function"
        elif self.parent is None or {"static", "extern"} & {*node.storage}:
            declaration.kind = "static"
            declaration.is_private = "static" in node.storage or "const" in node.quals
        self.names[node.name] = declaration
        return declaration

    def type_of(self, node: Any) -> CType:
        if {"volatile", "_Atomic"} & {*getattr(node, "quals", ())} and not isinstance(node, c_ast.Typename):
            return Foreign("a volatile or atomic type")
        match node:
            case c_ast.TypeDecl() | c_ast.Typename():
                return self.type_of(node.type)
            case c_ast.PtrDecl():
                return Pointer(self.type_of(node.type), "restrict" in node.quals)
            case c_ast.ArrayDecl():
                return Array(self.type_of(node.type), node.dim, self)
            case c_ast.IdentifierType() if node.names != [FOREIGN_TYPE]:
                named = self.find(node.names[0]) if self.is_type(node.names[0]) else None
                return named.type if named else self.dialect.named_type(node.names)
            case c_ast.Struct():
                return self._structure(node)
            case c_ast.Enum():
                return self._enumeration(node)
        return Foreign("a union type" if isinstance(node, c_ast.Union) else "a type that polyc does not know")

    def _structure(self, node: Any) -> Record:
        if node.decls is None:
            return Record(partial(self._members_by_tag, node.name))
        record = Record(cache(partial(self._members, node.decls)))
        if node.name:
            self.tags[node.name] = record
        return record

    def _members_by_tag(self, tag: str) -> Mapping[str, CType]:
        record = self.find_tag(tag)
        return record.members() if isinstance(record, Record) else {}

    def _members(self, nodes: list[Any]) -> Mapping[str, CType]:
        named = (node for node in nodes if isinstance(node, c_ast.Decl) and node.name)
        return {node.name: Foreign("a bit-field") if node.bitsize else self.type_of(node.type) for node in named}

    def _enumeration(self, node: Any) -> CType:
        if node.values is None:
            return self.find_tag(node.name) or Foreign("an unknown enumeration type")
        values: list[int | None] = [-1]
        for item in node.values.enumerators:
            following = None if values[-1] is None else values[-1] + 1
            values.append(self.constant(item.value) if item.value else following)
            value = values[-1] if values[-1] is not None and _fits_int(values[-1]) else None
            self.names[item.name] = Declaration(item.name, INT, "enumerator", self, item.name, value=value)
        known = [value for value in values[1:] if value is not None]
        if not all(map(_fits_int, known)):  # compilers differ on the types of all the enumerators then
            for item in node.values.enumerators:
                self.names[item.name].value = None
        scalar = INT if min(known, default=0) < 0 else UNSIGNED
        is_sure = all(value is not None and scalar.dtype.normalize(value) == value for value in values[1:])
        ctype = scalar if is_sure else Foreign("an enumeration type whose range polyc cannot work out")
        if node.name:
            self.tags[node.name] = ctype
        return ctype

    def constant(self, node: Any, value_of: Callable[[Declaration], int | None] = lambda _: None) -> int | None:
        """The value of a simple integer expression. `value_of` gives those of variables."""

        def named(name: str) -> constants.Typed | None:
            declaration = self.find(name)
            if declaration is None:
                return None
            value = declaration.value if declaration.kind == "enumerator" else value_of(declaration)
            return None if value is None else constants.converted(value, declaration.type)

        result = constants.evaluate(node, named, self.type_of)
        return None if result is None else result.value


def _fits_int(value: int) -> bool:
    return INT.dtype.normalize(value) == value
