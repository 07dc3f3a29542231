"""Wrapping a function so that nothing Encore does in the wrapper can fail the caller."""

import functools
import inspect
import logging
import sys
import types
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from typing import Any

_log = logging.getLogger("encore")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
CACHE_IS_OFF = "The results of workflow nodes are not kept, and one log line says why."

# A hook that has work to do after the call is a generator with one `yield`. That expression gives
# the result of the call, or raises what the call raised. The hook cannot change either.
Around = Generator[None, Any, None]


class LostTrackError(Exception):
    """A hook raises this to give up on the prompt, for a reason that is no fault of Encore's."""


@dataclass
class Patch:
    """Calls `hook` before the target, with the target's leading arguments.

    Whatever goes wrong in the hook, the target runs exactly once with the arguments it was given.
    """

    target: str  # "module:function" or "module:Class.method"
    parameters: tuple[str, ...]  # the names of the arguments that the hook takes; "name?" may lack
    hook: Callable[..., Around | None]
    why: str
    if_missing: str = CACHE_IS_OFF
    on_fault: Callable[[], None] = lambda: None  # called after the hook has failed
    is_active: Callable[[], object] = lambda: True  # a quick test, for targets that are hot
    is_awaited: bool = False  # a pack's plain wrapper can hide that the target is a coroutine
    accepts_other_names: bool = False  # for a target whose first argument can mean only one thing
    original: Any = field(default=None, init=False)
    wrapper: Any = field(default=None, init=False)
    _has_failed: bool = field(default=False, init=False)

    @property
    def module(self) -> str:
        return self.target.partition(":")[0]

    def install(self) -> bool:
        """False if the target is missing, or takes other arguments than the hook expects."""
        *parents, name = self.target.partition(":")[2].split(".")
        try:
            owner = functools.reduce(getattr, parents, sys.modules[self.module])
            original = getattr(owner, name)
            if not self._fits(original):
                return False
            wrapper = self.wrap(original)
            is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
            setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)
        except Exception:
            return False
        self.original, self.wrapper = original, wrapper
        return True

    def wrap(self, original: Any) -> Any:
        async def awaiting(*given: Any, **named: Any) -> Any:
            around = self._before(given, named)
            try:
                result = original(*given, **named)
                result = await result if inspect.isawaitable(result) else result
            except BaseException as error:
                self._after(around, None, error)
                raise
            self._after(around, result, None)
            return result

        def calling(*given: Any, **named: Any) -> Any:
            around = self._before(given, named)
            if around is None:
                return original(*given, **named)
            try:
                result = original(*given, **named)
            except BaseException as error:
                self._after(around, None, error)
                raise
            self._after(around, result, None)
            return result

        if inspect.iscoroutinefunction(inspect.unwrap(original)) or self.is_awaited:
            return functools.wraps(original)(awaiting)
        if isinstance(original, types.FunctionType) or "." in self.target.partition(":")[2]:
            return functools.wraps(original)(calling)
        return _Native(original, calling)

    def fail(self) -> None:
        """Call while handling the hook's exception. Only the first one is logged."""
        if not self._has_failed and not isinstance(sys.exc_info()[1], LostTrackError):
            self._has_failed = True
            _log.exception("Encore: its patch of %s failed; the job goes on.", self.target)
        try:
            self.on_fault()
        except Exception:
            _log.exception("Encore: cleaning up after its patch of %s failed.", self.target)

    def _fits(self, original: Any) -> bool:
        if not isinstance(original, types.FunctionType):
            return callable(original)
        found = inspect.signature(original).parameters.values()
        for parameter, wanted in zip(found, self.parameters, strict=False):
            if parameter.kind in _VARIADIC:
                break
            if parameter.name != wanted.rstrip("?") and not self.accepts_other_names:
                return False
        return True

    def _before(self, given: tuple[Any, ...], named: dict[str, Any]) -> Around | None:
        try:
            if not self.is_active():
                return None
            rest = self.parameters[len(given) :]
            by_name = (named.get(name[:-1]) if name[-1] == "?" else named[name] for name in rest)
            around = self.hook(*given[: len(self.parameters)], *by_name)
            if around is not None and next(around, self) is None:
                return around
        except Exception:
            self.fail()
        return None

    def _after(self, around: Around | None, result: object, error: BaseException | None) -> None:
        if around is None:
            return
        traceback = None if error is None else error.__traceback__
        try:
            around.send(result) if error is None else around.throw(error)
        except StopIteration:
            pass
        except BaseException as raised:
            if error is not None and error in (raised, raised.__cause__):
                error.__traceback__ = traceback  # the hook's frames are no part of the host's error
            elif isinstance(raised, Exception):
                self.fail()
            else:
                raise


class _Native:
    """Stands in for a built-in function or class. Unlike a function, it never binds as a method."""

    def __init__(self, original: Any, call: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original, updated=())
        self._original = original
        self._call = call

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        return self._call(*given, **named)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self._original)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self._original,)

    def __eq__(self, other: object) -> bool:
        """numba and torch's compiler look functions up in tables, and must still find this one."""
        return other is self or bool(self._original == other)

    def __hash__(self) -> int:
        return hash(self._original)

    def __or__(self, other: Any) -> Any:
        return self._original | other

    def __reduce__(self) -> Any:
        return self._original.__name__


def replace_copies(
    patches: Iterable[Patch], modules: Iterable[dict[str, Any]] | None = None
) -> None:
    """`from module import name` has made copies of the targets, which get the wrappers too."""
    wrappers = {id(patch.original): patch for patch in patches if patch.wrapper is not None}
    if modules is None:
        found = [it for name, it in list(sys.modules.items()) if name not in ("posix", "nt")]
        modules = (vars(module) for module in found if type(module) is types.ModuleType)
    for names in modules:
        if not wrappers.keys().isdisjoint(map(id, names.values())):
            for name, value in list(names.items()):
                if id(value) in wrappers:
                    names[name] = wrappers[id(value)].wrapper
