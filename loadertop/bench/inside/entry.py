"""Where a trial starts: finds the factory, calls it, and hands what it made to one kind of measurement."""

from __future__ import annotations

import atexit
import builtins
import functools
import importlib
import inspect
import json
import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable
from importlib import machinery, util
from types import ModuleType
from typing import Any

from loadertop.bench.inside import access, digests, forks, guardian, profiling, sources, timing
from loadertop.bench.inside.channel import Unfit, describe, tell
from loadertop.probe.leftovers import keep_sockets_in

_MEASUREMENTS = {
    "time": timing.measure,
    "access": access.measure,
    "profile": profiling.measure,
    "check": digests.measure,
}
_IF_REQUIRED = {"num_workers": 0, "batch_size": sources.DEFAULT_BATCH_SIZE, "prefetch_factor": None}


def main() -> None:
    """In a new interpreter."""
    plan, lifeline, messages = json.loads(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
    del sys.argv[1:]  # a file that parses its arguments as it is imported gets none
    os.set_inheritable(messages, False)
    guardian.guard(lambda: run(plan, lambda: _find_factory(plan["factory"])), lifeline, messages, plan["library"])
    os._exit(0)


def run(plan: dict[str, Any], find_factory: Callable[[], Callable[..., Any]]) -> None:
    sys.path.append(plan["library"])
    keep_sockets_in(plan["library"])
    warnings.filterwarnings("ignore", "This DataLoader will create")  # the row says so, once
    try:
        factory = find_factory()
        tell("stage", "in the factory")
        if plan["kind"] == "check":
            digests.seed()
        _MEASUREMENTS[plan["kind"]](_call(factory, plan["settings"]), plan)
    except BaseException as error:
        tell("error", describe(error))
    forks.flush_output()
    atexit._run_exitfuncs()


def _call(factory: Callable[..., Any], settings: dict[str, int]) -> sources.Made:
    try:
        parameters = list(inspect.signature(factory).parameters.values())
    except (TypeError, ValueError):  # a built-in
        parameters = []
    named = {each.name: each for each in parameters if each.name in _IF_REQUIRED}
    given: dict[str, Any] = {name: _IF_REQUIRED[name] for name in named if named[name].default is named[name].empty}
    given.update({name: value for name, value in settings.items() if name in named})
    arguments = dict(given)
    if "num_workers" in settings and any(each.kind is each.VAR_KEYWORD for each in parameters):
        arguments["num_workers"] = settings["num_workers"]
    with _ImportClock() as imports:
        start = time.perf_counter()
        product = factory(**arguments)
        init_s = time.perf_counter() - start - imports.seconds
    if product is None:
        raise Unfit("the factory returned None, not a loader, a dataset or an iterable")
    tell("init_s", init_s)
    defaults = {name: each.default for name, each in named.items() if isinstance(each.default, int)}
    return sources.Made(product, {**defaults, **given})


class _ImportClock:
    """Adds up the time of the import statements in a factory's body."""

    def __enter__(self) -> _ImportClock:
        self.seconds, self._depth, self._real = 0.0, 0, builtins.__import__
        builtins.__import__ = self._timed
        return self

    def __exit__(self, *raised: object) -> None:
        if builtins.__import__ == self._timed:
            builtins.__import__ = self._real

    def _timed(self, *args: Any, **options: Any) -> ModuleType:
        start = time.perf_counter()
        self._depth += 1
        try:
            return self._real(*args, **options)
        finally:
            self._depth -= 1
            if not self._depth:
                self.seconds += time.perf_counter() - start


def _find_factory(where: dict[str, Any]) -> Any:
    if "pickle" in where:
        sys.path[:] = [*where["path"], sys.path[-1]]
        with open(where["pickle"], "rb") as file:
            return pickle.load(file)
    sys.path.insert(0, os.getcwd())
    home, name = where["home"], where["name"]
    module = _import_file(home) if home.endswith(".py") else importlib.import_module(home)
    try:
        factory = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        raise Unfit(f"{home} has no {name}") from None
    if not callable(factory):
        raise Unfit(f"{name} is a {type(factory).__name__}. Name a function that returns it")
    return factory


def _import_file(path: str) -> ModuleType:
    """Under its own name and beside its neighbours, so that a spawned worker can import it too."""
    sys.argv[0] = path
    folder, file = os.path.split(os.path.abspath(path))
    name = file[: -len(".py")]
    sys.path.insert(0, folder)
    if os.path.exists(os.path.join(folder, "__init__.py")) and name.isidentifier():
        root, dotted = folder, name
        while os.path.exists(os.path.join(root, "__init__.py")) and root != os.sep:
            root, package = os.path.split(root)
            dotted = f"{package}.{dotted}"
        if all(part.isidentifier() for part in dotted.split(".")):
            sys.path.insert(0, root)
            return importlib.import_module(dotted)
    if name in sys.modules or "." in name:
        name = "loadertop_target"
    spec = util.spec_from_loader(name, machinery.SourceFileLoader(name, os.path.join(folder, file)))
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
