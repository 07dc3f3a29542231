"""Whose code a file, a function or a class is. That follows from where it lies, not its name."""

import enum
import functools
import os
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_LIBRARY_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_HOST_FOLDERS = (
    *("comfy", "comfy_api", "comfy_api_nodes", "comfy_execution", "comfy_extras"),
    *("app", "api_server", "comfy_config", "middleware", "utils"),
)


@dataclass(frozen=True, order=True)
class Pack:
    name: str
    path: Path  # its folder, or for a pack of one file, that file


class Home(enum.Enum):
    PYTHON = enum.auto()
    LIBRARY = enum.auto()
    HOST = enum.auto()
    ENCORE = enum.auto()
    ELSEWHERE = enum.auto()


Owner = Pack | Home


class Owners:
    def __init__(self, host: Path, pack_folders: Iterable[str], encore: Path) -> None:
        self.host = host
        self.packs: list[Pack] = []
        self._roots: dict[str, Owner] = {}
        self._known: dict[str, Owner] = {}
        self._folders: dict[str, Owner | None] = {}
        self._modules: dict[Owner, list[dict[str, Any]]] = {}
        self._module_count = 0
        self._add(Path(sysconfig.get_path("stdlib")), Home.PYTHON)
        for path in (*host.glob("*.py"), *(host / name for name in _HOST_FOLDERS)):
            self._add(path, Home.HOST)
        for folder in filter(os.path.isdir, pack_folders):
            for path in Path(folder).iterdir():
                is_loadable = path.suffix == ".py" or (path / "__init__.py").is_file()
                if is_loadable and path.suffix != ".disabled" and not path.samefile(encore):
                    self._add_pack(path)
        self._add(encore, Home.ENCORE)

    def of_file(self, path: str) -> Owner:
        """For source files, of which there are few enough to remember each."""
        if path not in self._known:
            self._known[path] = self.of_path(path)
        return self._known[path]

    def of_path(self, path: str) -> Owner:
        if not os.path.isabs(path):  # frozen, or in the archive of Windows' embedded Python
            return Home.PYTHON
        owner = self._root_above(os.path.normcase(os.path.normpath(path)))
        if not isinstance(owner, Pack) and any(name in path for name in _LIBRARY_FOLDERS):
            return Home.LIBRARY
        return owner or Home.ELSEWHERE

    def is_above_code(self, folder: str) -> bool:
        start = os.path.join(os.path.normcase(folder), "")
        return any(root.startswith(start) for root in self._roots)

    def modules(self) -> dict[Owner, list[dict[str, Any]]]:
        """The names of each loaded module, by its owner. They are listed anew when one is added."""
        if len(sys.modules) != self._module_count:
            self._module_count, self._modules = len(sys.modules), {}
            loaded = (it for it in list(sys.modules.values()) if isinstance(it, types.ModuleType))
            for names in map(vars, loaded):
                if isinstance(file := names.get("__file__"), str):
                    self._modules.setdefault(self.of_file(file), []).append(names)
        return self._modules

    def of_type(self, kind: type) -> Owner:
        return next(map(self.of_file, _files_of_class(kind)), Home.PYTHON)

    def packs_behind(self, value: Any) -> dict[Pack, str]:
        """The packs whose code runs when the value is called, each with a file of that code."""
        is_bare = type(value) is types.FunctionType and not (value.__closure__ or vars(value))
        files = [value.__code__.co_filename] if is_bare else source_files(value)
        owned = ((self.of_file(file), file) for file in files)
        return {owner: file for owner, file in owned if isinstance(owner, Pack)}

    def packs_of_node(self, node: type, function: object) -> frozenset[Pack]:
        """Empty for a core node. Code that lies in no pack's folder is made a pack of its own."""
        files = [*source_files(function), *(f for c in node.__mro__ for f in _files_of_class(c))]
        registrar = getattr(node, "RELATIVE_PYTHON_MODULE", "").removeprefix("custom_nodes.")
        own = next(_files_of_class(node), "")
        if self.of_file(own) in (Home.LIBRARY, Home.ELSEWHERE):
            self._add_pack(_top_package(Path(own)))
        owners = {*map(self.of_file, files), *(p for p in self.packs if p.name == registrar)}
        return frozenset(owner for owner in owners if isinstance(owner, Pack))

    def _root_above(self, path: str) -> Owner | None:
        if path in self._roots:
            return self._roots[path]
        if (folder := os.path.dirname(path)) not in self._folders:
            self._folders[folder] = None if folder == path else self._root_above(folder)
        return self._folders[folder]

    def _add_pack(self, path: Path) -> None:
        self.packs.append(Pack(path.name.removesuffix(".py"), path))
        self._add(path, self.packs[-1])

    def _add(self, path: Path, owner: Owner) -> None:
        for spelling in (os.path.abspath(path), os.path.realpath(path)):
            self._roots[os.path.normcase(spelling)] = owner
        self._known, self._folders, self._module_count = {}, {}, 0


def source_files(value: Any, depth: int = 0) -> Iterator[str]:
    """Where a callable's code lies, and that of the functions which it wraps."""
    if depth > 4:
        return
    if isinstance(value, types.FunctionType):
        yield value.__code__.co_filename
        inner = [vars(value).get("__wrapped__"), *closure_of(value).values()]
        for function in (it for it in inner if isinstance(it, types.FunctionType)):
            yield from source_files(function, depth + 1)
    elif isinstance(value, types.MethodType | classmethod | staticmethod):
        yield from source_files(value.__func__, depth + 1)
    elif isinstance(value, functools.partial | functools.partialmethod):
        yield from source_files(value.func, depth + 1)
    elif isinstance(value, property):
        yield from source_files(value.fget, depth + 1)
    elif callable(value) and not isinstance(value, types.BuiltinFunctionType):
        yield from _files_of_class(value if isinstance(value, type) else type(value))


def closure_of(function: types.FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # the variable has no value yet
            continue
    return found


def slots_of(value: object) -> dict[str, Any]:
    names = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    return {name: getattr(value, name, None) for name in names}


def _files_of_class(kind: type) -> Iterator[str]:
    """Some packs take their modules out of `sys.modules`, and then only a method can tell."""
    module = sys.modules.get(vars(kind).get("__module__"))  # type: ignore[arg-type]
    if module is not None and isinstance(file := vars(module).get("__file__"), str):
        yield file
        return
    methods = (getattr(it, "__func__", it) for it in vars(kind).values())
    yield from (it.__code__.co_filename for it in methods if isinstance(it, types.FunctionType))


def _top_package(file: Path) -> Path:
    while (file.parent / "__init__.py").is_file():
        file = file.parent
    return file
