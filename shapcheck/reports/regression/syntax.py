"""The syntax of a live function, and the names that it takes from outside."""

import ast
import copy
import linecache
import symtable
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType
from typing import Any


class Uncopyable(Exception):
    """A copy would not behave as the original does. The message says why."""


def definition(function: FunctionType) -> ast.FunctionDef:
    """The function as a bare `def`: no decorators, annotations or default values."""
    code = function.__code__
    found = [
        node
        for node in ast.walk(_module(function))
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
    if len(found) != 1:
        raise Uncopyable(f"the source of {code.co_name} was not found")
    node, bare = copy.deepcopy(found[0]), ast.parse("def function(): pass").body[0]
    assert isinstance(bare, ast.FunctionDef)
    bare.args, bare.body = node.args, node.body if isinstance(node.body, list) else []
    if isinstance(node, ast.Lambda):
        bare.body = [ast.Return(node.body)]
    bare.args.defaults, bare.args.kw_defaults = [], [None] * len(bare.args.kwonlyargs)
    for inner in ast.walk(bare):
        if _is_unmovable(inner, function):
            raise Uncopyable(f"{code.co_name} has `{ast.unparse(inner).splitlines()[0]}`")
    plain: ast.FunctionDef = ast.fix_missing_locations(_Unannotated().visit(bare))
    return plain


def scopes(node: ast.FunctionDef) -> tuple[set[str], set[str]]:
    """The names that come from outside, and those that the function binds at any depth."""
    symbols = list(_symbols(symtable.symtable(ast.unparse(node), "", "exec").get_children()[-1]))
    outer = {symbol.get_name() for symbol in symbols if symbol.is_global()}
    return outer, {symbol.get_name() for symbol in symbols if symbol.is_local()}


def is_literal_constant(function: FunctionType, name: str, value: object) -> bool:
    """Whether the function's module assigns this very value to the global, as a literal.

    Any other may be state that calls change, or may come from the environment and be private.
    """
    for node in _module(function).body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if name in map(ast.unparse, targets):
                return ast.unparse(node.value) == repr(value)
    return False


class _Unannotated(ast.NodeTransformer):
    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return ast.Assign([node.target], node.value) if node.value else ast.Pass()


def _is_unmovable(node: ast.AST, function: FunctionType) -> bool:
    """Whether the code works only in the place where it stands."""
    match node:
        case ast.Nonlocal(names):
            return not set(names).isdisjoint(function.__code__.co_freevars)
        case ast.ImportFrom(module, level=level):
            return bool(level) or str(module).partition(".")[0] == "shapcheck"
        case ast.Call(ast.Name("globals" | "eval" | "exec")):
            return True
        case ast.Import(aliases):
            return any(alias.name.partition(".")[0] == "shapcheck" for alias in aliases)
    return isinstance(node, ast.Global | ast.ClassDef)


def _symbols(table: Any) -> Iterator[symtable.Symbol]:
    yield from table.get_symbols()
    for child in table.get_children():
        yield from _symbols(child)


def _module(function: FunctionType) -> ast.Module:
    return _parsed("".join(linecache.getlines(function.__code__.co_filename, function.__globals__)))


@lru_cache(maxsize=16)
def _parsed(source: str) -> ast.Module:
    return ast.parse(source)
