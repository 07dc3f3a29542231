"""What all prompts share. Making it reads all source code, so that happens on a thread."""

from typing import Any

import folder_paths
from comfy import model_management

from ...cache_backend.store import Store
from .. import internals
from ..watch.generators import Generators
from ..watch.memos import Memos
from ..watch.owners import Owners
from ..watch.pack_files import PackFiles
from ..watch.tracer import Tracer
from .doubts import Doubts
from .entries import Entries
from .environment import Environment
from .graph import Kind
from .state import ProcessState


class Kinds(dict[str, Kind]):
    def __init__(self, owners: Owners) -> None:
        self._owners = owners

    def __getitem__(self, name: str) -> Kind:
        node = internals.node_classes()[name]
        if (kind := self.get(name)) is None or kind.node is not node:
            kind = self[name] = Kind(name, node, self._owners)
        return kind


class Services:
    def __init__(
        self, store: Store, owners: Owners, tracer: Tracer, generators: Generators, startup: Any
    ) -> None:
        self.store, self.owners, self.tracer, self.generators = store, owners, tracer, generators
        self.epoch = 0
        self.editors: set[str] = set()  # classes that were seen to edit other nodes of a prompt
        self.entries = Entries(store)
        self.doubts = Doubts(store.notes)
        self.kinds = Kinds(owners)
        self.memos = Memos()
        files = PackFiles(tracer, self.memos, _menu_folders())
        tracer.on_idle_read = files.hear
        generators.add_device(model_management.get_torch_device())
        with tracer.deaf():
            while startup.reads:
                files.hear(*startup.reads.pop(), at_start=True)
            self.environment = Environment(owners, files, startup.constants or {})
            self.state = ProcessState(self.environment, owners)


def _menu_folders() -> list[str]:
    kinds = [path for paths, _ in folder_paths.folder_names_and_paths.values() for path in paths]
    others = (folder_paths.get_directory_by_type(name) for name in ("input", "output", "temp"))
    return [folder_paths.models_dir, *kinds, *others]
