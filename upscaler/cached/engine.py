"""A model made ready for jobs: its device, precision, identity, and receptive field."""

from functools import cached_property
from pathlib import Path

from spandrel import ImageModelDescriptor

from ...cache_backend.entries import Phrase
from ...cache_backend.keys import digest_json
from ...cache_backend.store import Store
from ..model.device import Device
from ..model.runner import Runner
from ..options import REVISION, Options, UpscaleError
from ..tiling.plan import Plan, ReceptiveField, choose_plan


class Engine:
    """Runs any number of jobs, as long as nothing changes the model in between."""

    def __init__(
        self,
        model: ImageModelDescriptor,
        device: Device,
        options: Options,
        store: Store | None,
        spill_folder: Path | None = None,
    ) -> None:
        if not isinstance(model, ImageModelDescriptor):
            raise UpscaleError("The model is missing, or is not one that turns image into image.")
        self.model = model
        self.options = options
        self.spill_folder = spill_folder
        self.runner = Runner(model, device, device.precision_for(model, options.precision))
        self.uncached: str | None = None  # why the store is not used
        if options.cache == "off":
            self.uncached = Phrase("upscale.off")
        elif store is None:
            self.uncached = Phrase("upscale.no_store")
        elif self.runner.prepared.is_patched:
            self.uncached = Phrase("upscale.patched")
        self.store = None if self.uncached else store

    @cached_property
    def recipe(self) -> dict[str, str]:
        """Everything that a tile depends on, except its pixels and the path that made it."""
        return {
            "model": self.runner.prepared.digest,
            "precision": self.runner.precision,
            "device": self.runner.device.where.type,
            "revision": str(REVISION),
        }

    @cached_property
    def receptive_field(self) -> ReceptiveField:
        note = digest_json(["receptive field", self.recipe])
        if self.store is not None:
            self.store.notes.gather([note], _is_field)
            if known := self.store.notes.recall(note):
                return ReceptiveField(*known)
            self.store.notes.remember(note, self.runner.receptive_field, shared=True)
        return self.runner.receptive_field

    @property
    def shared_paths(self) -> tuple[str, ...]:
        """The paths to ask a remote store about. A CPU takes another only after an error."""
        return self.runner.paths[:1] if self.runner.device.is_cpu else self.runner.paths

    def plan(self, longest_side: int) -> Plan:
        tile = None if self.runner.device.is_cpu else self.runner.needs.tile
        return choose_plan(
            self.model, tile, self.options, longest_side, lambda: self.receptive_field
        )

    def recall_splits(self, plans: str) -> None:
        """Start as the last job with these plans ended. `refresh` tries whole tiles again."""
        known = None
        if self.store is not None and self.options.cache == "use":
            known = self.store.notes.recall(digest_json(["splits", self.recipe, plans]))
        self.runner.splits = known["splits"] if known else 0

    def remember_splits(self, plans: str) -> None:
        if self.store is not None and (self.runner.splits or self.options.cache == "refresh"):
            note = digest_json(["splits", self.recipe, plans])
            self.store.notes.remember(note, {"splits": self.runner.splits})


def _is_field(note: object) -> bool:
    match note:
        case [int(radius), bool()]:
            return 0 <= radius <= 64
    return False
