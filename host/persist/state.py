"""The state of the process: what differs from start-up in the host and in packs, and who did it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...cache_backend.keys import digest_json
from .. import internals
from ..patches.patch import LostTrackError
from ..watch.describe import describe
from ..watch.owners import Owners, Pack
from ..watch.pack_state import Difference, PackState
from .environment import Environment
from .lineage import HOST, Author, Name, Override


class LateChangeError(LostTrackError):
    """A quick node changed the host, and the nodes since then were keyed as if it had not."""


@dataclass
class Drift:
    """What one look at the process found changed."""

    tokens: dict[Name, tuple[str, str]]  # the old and the new
    values: dict[Name, tuple[Any, Any]]  # the same, for the plain values of packs
    packs: dict[Pack, Difference]


class ProcessState:
    def __init__(self, environment: Environment, owners: Owners) -> None:
        self.overrides: dict[Name, Override] = {}
        self.quiet_classes: set[str] = set()  # these have run, and have never changed the host
        self._unchecked: list[Author] = []
        self._environment = environment
        self._owners = owners
        self._originals: dict[Name, str] = {}
        self._packs: dict[Pack, PackState] = {}
        functions: dict[Pack, list[object]] = {}
        for node in list(internals.node_classes().values()):
            function = getattr(node, str(getattr(node, "FUNCTION", "")), None)
            for pack in owners.packs_behind(function):
                functions.setdefault(pack, []).append(function)
        for pack in internals.loaded_packs(owners.packs):
            self._of_pack(pack, functions.get(pack, ()))
        # A patch of the host's code can read its own module's settings in any node.
        self._in_patches = {
            pack.name: tuple(f"{self._of_pack(pack).label_of(file)}." for file in files)
            for pack, files in environment.patchers.items()
        }

    def concerns(self, name: Name, packs: Iterable[Pack]) -> bool:
        """Whether a node in which these packs' code runs could notice a value of this name."""
        in_patch = name[1].startswith(self._in_patches.get(name[0], ()))
        return name[0] == HOST or in_patch or any(pack.name == name[0] for pack in packs)

    def look(self, packs: Iterable[Pack], *, at_host: bool) -> Drift:
        """What has changed since the last look: in these packs, in the switches, and in the host.

        Raises LateChangeError if the host may have been changed before the last look.
        """
        found = self._environment.host_state.switched()
        drift = Drift({}, {}, {pack: self._of_pack(pack).difference() for pack in packs})
        if at_host and self._packs:
            self.catch_up_with(replaced := self._replaced())
            found |= replaced
        drift.tokens |= {(HOST, name): pair for name, pair in found.items() if pair[0] != pair[1]}
        for pack, difference in drift.packs.items():
            for name, (old, new) in difference.plain.items():
                drift.values[pack.name, name] = old, new
                drift.tokens[pack.name, name] = _token(old), _token(new)
        return drift

    def put_off(self, author: Author) -> None:
        """A look at the host takes longer than a quick node, so one look serves a row of them."""
        self._unchecked.append(author)

    def catch_up(self) -> None:
        """Call before anything is skipped or kept. Raises LateChangeError."""
        if self._unchecked:
            self.catch_up_with(self._replaced())

    def catch_up_with(self, replaced: Mapping[str, tuple[str, str]]) -> None:
        suspects, self._unchecked = self._unchecked, []
        if suspects and replaced:
            self.quiet_classes -= {suspect.name for suspect in suspects}
            drift = Drift({(HOST, name): pair for name, pair in replaced.items()}, {}, {})
            self.record(drift, suspects[-1], dict.fromkeys(drift.tokens, True))
            raise LateChangeError

    def _replaced(self) -> dict[str, tuple[str, str]]:
        environment = self._environment
        found = environment.host_state.replaced(lambda pack: environment.code(pack).digest)
        return {name: pair for name, pair in found.items() if pair[0] != pair[1]}

    def record(self, drift: Drift, author: Author | None, spoiled: Mapping[Name, bool]) -> None:
        for name, (old, new) in drift.tokens.items():
            if self._originals.setdefault(name, old) == new:
                self.overrides.pop(name, None)
            else:
                self.overrides[name] = Override(new, author, spoiled.get(name, False))

    def fork(self, pack: Pack) -> PackState:
        """A second view of the pack, whose differences take nothing away from this one's."""
        return self._of_pack(pack).copy()

    def _of_pack(self, pack: Pack, functions: Iterable[object] = ()) -> PackState:
        if pack not in self._packs:
            self._packs[pack] = PackState(pack, self._owners)
            self._packs[pack].start(functions)
        return self._packs[pack]


def _token(value: object) -> str:
    return digest_json(describe(value))
