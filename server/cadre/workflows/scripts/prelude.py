"""Runs in the sandbox before each script. `_send(line, hook, json)` is its one way out.

Names that start with `_` get a longer prefix when this is loaded, so a script may use them too.
"""

import asyncio as _asyncio
import json as _json
import sys as _sys

# A script may give these names to values of its own.
_len, _list, _dict, _type = len, list, dict, type
_enumerate, _zip, _print = enumerate, zip, print

_MOST_ITEMS = 4096
_DEEPEST = 100
_place = {"line": 0}
_visits = {}
_unawaited = []
"""The line of each `parallel` and `pipeline` that has yet to be awaited."""

args = _json.loads(_arguments)


def _at(line, value):
    """Now and then it tells the server the line, for errors that come without one.

    If the server was killed, the broken pipe then ends this process.
    """
    _place["line"] = line
    visits = _visits.get(line, 0)
    _visits[line] = visits + 1
    if visits % 2000 == 0:
        _print(f"\0{line}", file=_sys.stderr)
    return value


def map(function, *lists):
    """The built-in one cannot call a hook."""
    return [function(*values) for values in _zip(*lists)]


def _from(line, hook):
    return lambda *values, **options: _at(line, hook)(*values, **options)


def _result(line, value):
    return _at(line, _encode)(value, "The script's value")


def _dropped(line, value):
    if _awaitable(value):
        _at(line, _fail)("This call is never awaited. Put `await` before it.")


async def _awaited(line, value):
    """`log` and `phase` give nothing to await, but a script may await them."""
    return await value if _awaitable(value) else value


def _with_item(line, stage):
    return lambda value, item: stage(value, item)


def _with_index(line, stage):
    return lambda value, item, index: stage(value, item, index)


def _fail(problem):
    """Never returns: unlike an exception, it cannot be caught."""
    _send(_place["line"], "fail", problem)


def _kind(value):
    return _type(value).__name__


def _awaitable(value):
    return _kind(value) in ("coroutine", "Task")


def _flaw(value, depth):
    """Where a value is not JSON, and what is there."""
    kind = _kind(value)
    if kind in ("str", "int", "bool", "NoneType"):
        return None
    if kind == "float":
        return None if value - value == 0 else ("", f"is {value}")
    if _awaitable(value):
        return "", "was not awaited"
    is_dict = isinstance(value, _dict)
    if not (is_dict or kind in ("list", "tuple")):
        return "", f"is a {kind}"
    if depth == _DEEPEST:
        return "", f"holds a cycle, or is over {_DEEPEST} levels deep"

    for key, item in value.items() if is_dict else _enumerate(value):
        if is_dict and _kind(key) != "str":
            return "", f"has the key {key!r}, which is not a string"
        if flaw := _flaw(item, depth + 1):
            return f"[{key!r}]{flaw[0]}", flaw[1]
    return None


def _only_strings(value):
    """Most inputs need no reading back, for which Monty builds a large cache after each hook."""
    return _kind(value) == "dict" and {_kind(part) for part in (*value, *value.values())} == {"str"}


def _encode(value, what):
    try:  # This is many times quicker than looking for a flaw.
        text = _json.dumps(value, ensure_ascii=False, allow_nan=False)
        if _only_strings(value) or _json.loads(text) == value:
            return text
    except (TypeError, ValueError, RecursionError):
        pass

    if flaw := _flaw(value, 0):
        place = f"its {flaw[0]}" if 0 < _len(flaw[0]) < 2 * _DEEPEST else "it"
        _fail(f"{what} must be JSON, but {place} {flaw[1]}.")
    return _json.dumps(value, ensure_ascii=False)


def _hook(name, *positional):
    def call(*values, **options):
        if _len(values) > _len(positional):
            _fail(f"Too many arguments for {name}({', '.join(positional)}). Name the options.")
        for position, value in _enumerate(values):
            options[positional[position]] = value
        return _send(_place["line"], name, _encode(options, f"The input of {name}()"))

    return call


agent = _hook("agent", "prompt")
phase = _hook("phase", "title")
_log = _hook("log", "text")
glob = _hook("glob", "pattern")
read = _hook("read", "path")
run = _hook("run", "command")
changed = _hook("changed")
workflow = _hook("workflow", "name", "args")
_progress = _hook("progress", "round", "value")
_runnable = _hook("runnable", "command")


def log(*values, **options):
    if _len(values) > 1:
        values = [" ".join([f"{value}" for value in values])]
    _log(*values, **options)


def _items(values, name):
    try:
        items = None if _kind(values) in ("str", "dict") else _list(values)
    except TypeError:
        items = None
    if items is None:
        _fail(f"{name}() takes a list, not a {_kind(values)}.")
    if _len(items) > _MOST_ITEMS:
        _fail(f"{name}() got {_len(items)} items, and the limit is {_MOST_ITEMS}.")
    return items


def parallel(*values, **options):
    if _len(values) != 1 or options:
        _fail("parallel() takes one list of calls.")
    calls = [call() if _is_function(call) else call for call in _items(*values, "parallel")]
    for call in calls:
        if not _awaitable(call):
            _fail(f"parallel() takes calls that are not awaited yet, and got a {_kind(call)}.")
    return _gather(calls)


def pipeline(items=None, *stages, **options):
    if options or not stages or [stage for stage in stages if not _is_function(stage)]:
        _fail("pipeline() takes a list, and then one function for each stage.")
    numbered = _enumerate(_items(items, "pipeline"))
    return _gather([_flow(item, index, stages) for index, item in numbered])


def _gather(calls):
    """Its first call starts only once it is awaited, and so can tell."""

    async def first(line):
        _unawaited.remove(line)
        return await calls[0]

    if not calls:
        return _asyncio.gather()
    _unawaited.append(_place["line"])
    watched = first(_place["line"])
    return _asyncio.gather(*[watched if call is calls[0] else call for call in calls])


def _is_function(value):
    return _kind(value) in ("function", "builtin_function_or_method", "type", "partial", "method")


async def _flow(item, index, stages):
    value = item
    for stage in stages:
        value = _apply(stage, value, item, index)
        while _awaitable(value):
            value = await value
    return value


def _apply(stage, value, item, index):
    try:
        return stage(value)
    except TypeError as error:
        needed = _needs(stage) if "required positional" in f"{error}" else 1
        if needed == 1:
            raise
    return stage(*[value, item, index][:needed])


def _needs(stage):
    """The sandbox shows no signatures, but a call without arguments says how many it lacks."""
    try:
        stage()
    except TypeError as error:
        for count in (2, 3):
            if f"() missing {count} required positional" in f"{error}":
                return count
    return 1
