"""A preprocessed file. Declarations are parsed only when a region asks for a name that they mention."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from pycparser import c_ast

from polyc.errors import UnsupportedError
from polyc.frontend.c.syntax import parsing, skeleton
from polyc.frontend.c.syntax.datatypes import CType, Dialect, Foreign
from polyc.frontend.c.syntax.extensions import Pragmas, unknown_attribute
from polyc.frontend.c.syntax.scopes import Declaration, Scope
from polyc.frontend.c.syntax.skeleton import External, Statement
from polyc.frontend.c.syntax.tokens import Tokens, is_name

_UNREADABLE = Foreign("a declaration that polyc cannot parse")


class Unit:
    def __init__(self, text: str, dialect: Dialect) -> None:
        self.tokens = Tokens(text)
        self.dialect = dialect
        self.externals = skeleton.externals(self.tokens)
        self.pragmas = Pragmas(self.tokens, dialect.openmp)
        self.scope = _FileScope(self)
        self.definitions = [Definition(self, external) for external in self.externals if external.body is not None]
        self.functions = {definition.name: definition for definition in self.definitions if definition.name}

    def definition_at(self, position: int) -> Definition | None:
        return next((definition for definition in self.definitions if position in definition.span), None)

    def declarations(self, name: str) -> list[range]:
        """The tokens of everything at file scope that declares the name, without the body of a function."""
        tokens, spans = self.tokens, [external.span for external in self.scope.mentions[name]]
        declaring = [span for span in spans if any(tokens.words[k] == name for k in tokens.outermost(span))]
        return declaring + [definition.header for definition in self.definitions if definition.name == name]

    def check_declarations(self, name: str) -> None:
        """Raise UnsupportedError if an unknown attribute or pragma applies to a name at file scope."""
        self.pragmas.check_name(name)
        for span in self.declarations(name):
            self.pragmas.check(span)
            for position in self.tokens.outermost(span):
                if attribute := unknown_attribute(self.tokens, position, span):
                    cause = f"regions cannot follow the attribute '{attribute}' of '{name}'"
                    raise UnsupportedError(cause, self.tokens.location(position))

    def is_from_library(self, name: str) -> bool:
        """Does a system header declare the name, and does nothing else tie it to another symbol?"""
        self.pragmas.check_name(name)
        tokens, spans = self.tokens, self.declarations(name)
        own = [span for span in spans if not tokens.in_system_header(span[-1])]
        return len(own) < len(spans) and not any(tokens.words[k] in skeleton.DECORATIONS for span in own for k in span)

    def enter(self, span: range, scope: Scope, is_parameter: bool = False) -> list[Declaration]:
        """Declare in `scope` what these tokens declare. Raises UnsupportedError if they cannot be parsed."""
        tokens, declared = self.tokens, []
        for node in parsing.parse_declarations(tokens, span, scope.is_type):
            declaration = scope.declare(node, is_parameter) if isinstance(node, c_ast.Decl | c_ast.Typedef) else None
            if declaration is None:
                continue
            declared.append(declaration)
            for declarator in tokens.split(range(span.start, span.stop - (tokens.words[span[-1]] == ";")), ","):
                head, *initializer = tokens.split(declarator, "=")
                if positions := tokens.mentions(node.name, head):
                    declaration.position, declaration.spelling = positions[0], tokens.spelling(positions[0])
                    declaration.initializer = range(initializer[0].start, declarator.stop) if initializer else None
                    break
        return declared

    def enter_local(self, span: range, scope: Scope, is_parameter: bool = False) -> list[Declaration]:
        """Like `enter`. After a failure, every name that may have been declared hides its outer namesake."""
        try:
            return self.enter(span, scope, is_parameter)
        except UnsupportedError:
            words = self.tokens.words
            kind: Any = "typedef" if "typedef" in words[span.start : span.stop] else "automatic"
            for declarator in self.tokens.split(span, ","):
                for position in self.tokens.split(declarator, "=")[0]:
                    if is_name(name := words[position]) and not scope.is_type(name) and not parsing.is_keyword(name):
                        scope.names[name] = Declaration(name, _UNREADABLE, kind, scope, name, position)
            return []


class Definition:
    """A function that the file defines."""

    def __init__(self, unit: Unit, external: External) -> None:
        assert external.body is not None
        self.unit = unit
        self.span = external.span
        self.name_position = external.name
        self.name = "" if external.name is None else unit.tokens.words[external.name]
        self.header = range(external.span.start, external.body)
        self.body = range(external.body, external.span.stop)
        self.is_static = "static" in unit.tokens.words[self.header.start : self.header.stop]
        self._scopes: dict[int, Scope] = {}

    @cached_property
    def outline(self) -> Statement:
        return skeleton.statement(self.unit.tokens, self.body.start)

    @cached_property
    def parameters(self) -> tuple[Scope, list[Declaration | None]]:
        """The scope of the parameters, and each of them in order."""
        tokens, scope = self.unit.tokens, Scope(self.unit.scope)
        if self.name_position is None:
            raise UnsupportedError("polyc cannot parse the head of this function", tokens.location(self.span.start))
        spans = [span for span in tokens.split(tokens.inside(self.name_position + 1), ",") if len(span) > 1]
        return scope, [next(iter(self.unit.enter_local(span, scope, is_parameter=True)), None) for span in spans]

    @cached_property
    def tree(self) -> tuple[Any, Any]:
        """The syntax trees of the function's type and of its body."""
        tokens = self.unit.tokens
        declaration, *_ = parsing.parse_declarations(tokens, self.header, self.unit.scope.is_type)
        (body,) = parsing.parse_statements(tokens, self.body, self.parameters[0].is_type)
        return declaration.type, body

    @cached_property
    def is_replaceable(self) -> bool:
        """May the dynamic linker send the calls of this function to another?"""
        words = {self.unit.tokens.words[k].strip("_") for span in self.unit.declarations(self.name) for k in span}
        is_bound = words & {"static", "inline", '"hidden"', '"internal"', '"protected"'}
        return self.unit.dialect.interposes and not is_bound

    @cached_property
    def nested_functions(self) -> list[range]:
        pending, found = [self.outline], []
        for statement in pending:
            pending += statement.children
            found += [statement.span] if statement.kind == "function" else []
        return found

    def scope_at(self, position: int) -> Scope:
        """The names that are visible at a token of the body. Each declaration opens a scope of its own."""
        tokens, scope = self.unit.tokens, self.parameters[0]
        for statement in self.outline.path_to(position):
            spans = [child.span for child in statement.children if child.kind == "simple" and statement.kind == "block"]
            for span in tokens.split(statement.head, ";")[:1] if statement.kind == "for" else spans:
                if span and span.stop <= position:
                    scope = self._scope_after(span, scope)
        return scope

    def _scope_after(self, span: range, scope: Scope) -> Scope:
        if span.start not in self._scopes:
            if parsing.starts_declaration(self.unit.tokens, span, scope.is_type):
                scope = Scope(scope)
                self.unit.enter_local(span, scope)
            self._scopes[span.start] = scope
        return self._scopes[span.start]


class _FileScope(Scope):
    def __init__(self, unit: Unit) -> None:
        super().__init__(None, unit.dialect)
        self._unit = unit
        self._entered: set[External] = set()
        self._entering: list[External] = []
        self.mentions: dict[str, list[External]] = defaultdict(list)
        self._typedefs: set[External] = set()
        words = unit.tokens.words
        for external in unit.externals:
            if external.body is None:
                mentioned = dict.fromkeys(words[external.span.start : external.span.stop])
                if "typedef" in mentioned:
                    self._typedefs.add(external)
                for word in mentioned:
                    self.mentions[word].append(external)

    def find(self, name: str) -> Declaration | None:
        self._search(self.mentions[name], lambda: name in self.names)
        return self.names.get(name)

    def find_tag(self, tag: str) -> CType | None:
        self._search(self.mentions[tag], lambda: tag in self.tags)
        return self.tags.get(tag)

    def is_type(self, name: str) -> bool:
        if parsing.is_keyword(name):
            return False
        typedefs = (external for external in self.mentions[name] if external in self._typedefs)
        self._search((external for external in typedefs if self._declares(external, name)), lambda: name in self.names)
        return super().is_type(name)

    def _declares(self, external: External, name: str) -> bool:
        """Could this typedef declare the name? Not if it stands only among the members of a structure."""
        tokens = self._unit.tokens
        groups = (k for k in tokens.outermost(external.span) if tokens.words[k] != "{")
        return any(name in tokens.words[k : tokens.after(k)] for k in groups)

    def _search(self, candidates: Iterable[External], found: Callable[[], bool]) -> None:
        for external in candidates:
            # What one declaration refers to comes before it.
            if found() or (self._entering and external.span.start >= self._entering[-1].span.start):
                return
            if external in self._entered:
                continue
            self._entered.add(external)
            self._entering.append(external)
            try:
                self._unit.enter(external.span, self)
            except UnsupportedError:
                self._hide(external)
            finally:
                self._entering.pop()

    def _hide(self, external: External) -> None:
        """Give the names that an unparsed declaration seems to declare a type that no region can use."""
        tokens = self._unit.tokens
        kind: Any = "typedef" if external in self._typedefs else "static"
        for position in tokens.outermost(external.span):
            if is_name(name := tokens.words[position]) and not parsing.is_keyword(name) and not self.is_type(name):
                self.names.setdefault(name, Declaration(name, _UNREADABLE, kind, self, name, position))
