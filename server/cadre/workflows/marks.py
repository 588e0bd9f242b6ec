"""Which expressions of a script are passed through a function of the prelude."""

import ast
from collections.abc import Iterator
from typing import TypeAlias

HOOKS = frozenset(
    ("agent", "parallel", "pipeline", "phase", "log", "glob", "read", "run", "changed", "workflow")
)
PRIVATE = "_cadre"
"""Goes before each name of the prelude that starts with `_`."""

Mark: TypeAlias = tuple[ast.expr, str, int]
Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef


def marks(tree: ast.Module) -> Iterator[Mark]:
    """Each expression to wrap, an outer one before those in it, with the wrapper and the line."""
    last = tree.body[-1] if tree.body else None
    functions = {node.name: node for node in tree.body if isinstance(node, Function)}
    waiting: list[tuple[ast.AST, bool]] = [(tree, True)]
    while waiting:
        node, at_top = waiting.pop()
        match node:
            case ast.Expr(value=value) if node is last:
                yield value, "_result", node.lineno
            case ast.Return(value=ast.expr() as value) if at_top:
                yield value, "_result", node.lineno
            case ast.Expr(value=ast.Call(func=ast.Name()) as value):
                yield value, "_dropped", node.lineno
            case ast.Await(value=ast.Call(func=ast.Name(id="log" | "phase")) as value):
                yield value, "_awaited", value.lineno
            case ast.While(test=value) | ast.For(iter=value) | ast.comprehension(iter=value):
                yield value, "_at", value.lineno
            case ast.Call(func=ast.Name(id=name) as value) if name in HOOKS:
                yield value, "_from", node.lineno
                if name == "pipeline":
                    yield from _stages(node.args[1:], functions)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                at_top = False
            case ast.JoinedStr():  # Before Python 3.12, the positions inside it are not exact.
                continue
        waiting += [(child, at_top) for child in ast.iter_child_nodes(node)]


def unused_main(tree: ast.Module) -> Function | None:
    """The function `main` of a script that has no value."""
    mains = [node for node in tree.body if isinstance(node, Function) and node.name == "main"]
    return mains[0] if mains and all(mark[1] != "_result" for mark in marks(tree)) else None


def _stages(stages: list[ast.expr], functions: dict[str, Function]) -> Iterator[Mark]:
    """Those that want the item without needing it, which the prelude could not find out."""
    for stage in stages:
        function = functions.get(stage.id) if isinstance(stage, ast.Name) else stage
        if not isinstance(function, ast.Lambda | Function):
            continue
        names = [parameter.arg for parameter in function.args.args]
        if function.args.vararg or names[2:3] == ["index"]:
            yield stage, "_with_index", stage.lineno
        elif names[1:2] == ["item"] and len(names) - len(function.args.defaults) < 2:
            yield stage, "_with_item", stage.lineno
