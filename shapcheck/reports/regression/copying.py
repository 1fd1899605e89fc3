"""Copies a function into another file, with all that it names."""

import ast
import builtins
import functools
import inspect
import sys
from collections.abc import Iterable
from itertools import accumulate, count
from numbers import Real
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from shapcheck.contract.attribution import Attribution
from shapcheck.contract.explainer import Explainer
from shapcheck.reports.regression import syntax
from shapcheck.reports.regression.syntax import Uncopyable


class Copier:
    """Collects imports and definitions. Two different things never get the same name.

    The functions of `home` and of shapcheck are copied. Those of any other module belong to the
    libraries under test, and are imported.
    """

    def __init__(self, home: str | None, imports: Iterable[str], reserved: Iterable[str]) -> None:
        self.imports, self.definitions = set(imports), list[str]()
        self._home, self.taken = home, {*reserved, *vars(builtins)}
        # Each object is kept, so that no other can take its id.
        self._named: dict[tuple[int, str], tuple[str, object]] = {}

    def name(self, value: Any, preferred: str) -> str:
        """The name under which the file has the value: `preferred`, where that is free."""
        value = value.function if isinstance(value, Explainer) else value
        key = id(value), "" if callable(value) else preferred
        if key in self._named:
            return self._named[key][0]
        origin = self._origin(value)
        if origin and _import(*origin, preferred) in self.imports:
            return preferred
        name = self._free(preferred)
        self._named[key] = name, value
        if origin:
            self.imports.add(_import(*origin, name))
        else:
            self.definitions.append(self._definition(value, name))
        return name

    def _free(self, preferred: str) -> str:
        # pytest would take such a function for a test.
        stem = f"_{preferred}" if preferred.startswith("test") else preferred
        names = (f"{stem}_{n}" if n > 1 else stem for n in count(1))
        self.taken.add(name := next(name for name in names if name not in self.taken))
        return name

    def _origin(self, value: Any) -> tuple[str, str | None] | None:
        """The most public module that offers the value, and its name there."""
        is_module = isinstance(value, ModuleType)
        home = value.__name__ if is_module else getattr(value, "__module__", None)
        if not isinstance(home, str) or home in (self._home, "__main__") or _is_shapcheck(home):
            return None
        if is_module:
            return home, None
        own = getattr(value, "__name__", "")
        places = accumulate(home.split("."), "{}.{}".format)
        offering = (at for at in places if getattr(sys.modules.get(at), own, None) is value)
        return next(((at, own) for at in offering), None)

    def _definition(self, value: Any, name: str) -> str:
        if (
            isinstance(value, type)
            and issubclass(value, Exception)
            and _is_shapcheck(value.__module__)
        ):
            parent = "ValueError" if issubclass(value, ValueError) else "Exception"
            return f"class {name}({parent}):\n    pass"
        if value is Attribution:
            fields = "base=None, interactions=None, data=None, feature_names=None, terms=None"
            body = f"return {self.name(SimpleNamespace, 'SimpleNamespace')}(**locals())"
            return f"def {name}(values, {fields}):\n    {body}"
        if isinstance(value, FunctionType):
            return self._function(value, name)
        if hasattr(value, "cache_parameters"):
            cache = self.name(functools.lru_cache, "lru_cache")
            options = self._arguments((), value.cache_parameters())
            return f"@{cache}({options})\n{self._function(value.__wrapped__, name)}"
        return f"{name} = {self._expression(value, name)}"

    def _expression(self, value: Any, about: str) -> str:
        if value is None or type(value) in (bool, int, str, bytes):
            return repr(value)
        if type(value) is float:
            return repr(value) if value - value == 0 else f"float('{value}')"
        if type(value) is tuple:
            return f"({self._arguments(value, {})},)" if value else "()"
        if type(value) is functools.partial:
            arguments = self._arguments((value.func, *value.args), value.keywords)
            return f"{self.name(functools.partial, 'partial')}({arguments})"
        if isinstance(value, FunctionType | Explainer) or self._origin(value):
            preferred = getattr(value, "__name__", "")
            return self.name(value, preferred if preferred.isidentifier() else "function")
        raise Uncopyable(f"{about} is of the type {type(value).__name__}")

    def _arguments(self, plain: Iterable[object], named: dict[str, object]) -> str:
        given = [self._expression(value, "an argument") for value in plain]
        return ", ".join(given + [f"{k}={self._expression(v, k)}" for k, v in named.items()])

    def _function(self, function: FunctionType, name: str) -> str:
        node = syntax.definition(function)
        node.name = name
        _Renamer(self, function, node).visit(node)

        def default(value: object) -> ast.expr:
            return ast.Name(self._expression(value, f"a default of {name}"))

        named = function.__kwdefaults__ or {}
        node.args.defaults = [default(value) for value in function.__defaults__ or ()]
        node.args.kw_defaults = [
            default(named[each.arg]) if each.arg in named else None for each in node.args.kwonlyargs
        ]
        return ast.unparse(node)

    def constant(self, function: FunctionType, name: str, value: object) -> str:
        """The name for the data in a global."""
        if not syntax.is_literal_constant(function, name, value):
            raise Uncopyable(f"{name} is not a literal constant")
        key = id(value), name
        if key not in self._named:
            self._named[key] = self._free(name), value
            self.definitions.append(f"{self._named[key][0]} = {value!r}")
        return self._named[key][0]


class _Renamer(ast.NodeTransformer):
    """Gives each outside name of a function the name that its value has in the new file."""

    def __init__(self, copier: Copier, function: FunctionType, node: ast.FunctionDef) -> None:
        self._copier, self._function = copier, function
        self._outer, self._bound = syntax.scopes(node)
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self._enclosed = {name: cell.cell_contents for name, cell in cells}
        self._values = function.__globals__ | self._enclosed

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self._outer or node.id not in self._values:
            return node
        value = self._values[node.id]
        is_data = not (callable(value) or inspect.ismodule(value) or isinstance(value, Real | None))
        if is_data and node.id not in self._enclosed:
            return self._as(self._copier.constant(self._function, node.id, value), node.id)
        return self._as(self._copier.name(value, node.id), node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        root, *path = (dotted := ast.unparse(node)).split(".")
        value = self._values.get(root) if root in self._outer else None
        if isinstance(value, FunctionType | Explainer):
            raise Uncopyable(f"it uses {dotted}")
        if not inspect.ismodule(value) or not all(part.isidentifier() for part in path):
            return self.generic_visit(node)
        if _is_shapcheck(value.__name__) and root not in self._bound:
            return self._as(
                self._copier.name(functools.reduce(getattr, path, value), path[-1]), root
            )
        renamed = self.generic_visit(node)
        # Importing a package need not import its modules.
        if value.__name__ == root and dotted in sys.modules and ast.unparse(renamed) == dotted:
            self._copier.imports.add(f"import {dotted}")
        return renamed

    def _as(self, new: str, old: str) -> ast.Name:
        if new != old and not self._bound.isdisjoint((new, old)):
            raise Uncopyable(f"the name {old} has two meanings")
        return ast.Name(new)


def _is_shapcheck(module: str) -> bool:
    return module.partition(".")[0] == "shapcheck"


def _import(module: str, attribute: str | None, name: str) -> str:
    alias = "" if name == (attribute or module) else f" as {name}"
    return f"from {module} import {attribute}{alias}" if attribute else f"import {module}{alias}"
