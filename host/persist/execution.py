"""One run of one node: what it was really given, what it read, and so what its results are."""

import os
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import folder_paths
import torch

from ...cache_backend.keys import Key
from .codec import LiveValueError
from .expected import Expected, node_key
from .graph import Graph, Node, family, is_data, may_hold
from .lineage import Flaw, Guard, Origin, Slot, content_digest, flaw_in, tag
from .reads import Answers, Read, first_changed

_NOTEWORTHY_SECONDS = 0.001
_LONGEST_PATH = 1000
# These draw noise on the device, whose generator is not watched.
_RANDOM_VAES = (
    "comfy.ldm.audio",
    "comfy.ldm.mmaudio",
    "comfy.ldm.hunyuan3d",
    "comfy.ldm.lightricks",
)
_FIRST_READS: weakref.WeakKeyDictionary[object, Answers] = weakref.WeakKeyDictionary()


class Execution:
    """It ends in one of three ways: with a key, known by value (`impurity`), or with a `flaw`."""

    def __init__(self, node: Node, instance: object, inputs: Mapping[str, Sequence[Any]]) -> None:
        self.node = node
        self.impurity = node.trust.impurity
        self.foreign = node.trust.foreign
        self.flaw: Flaw | None = None
        self.key: Key | None = None
        self.fresh = True  # whether its inputs are the ones that a fresh host would give it
        self.reads: Answers = {}
        self.seconds = 0.0
        self.seeded = False
        self.expands = False
        if node.name == "EncoreUpscale" and node.data["inputs"].get("cache", "use") != "use":
            self.flaw = Flaw("an upscale before it is set not to use the cache")
        self.given = {name: inputs[name] for name in node.links if name in inputs}
        self.slots = {name: value for name, value in self.given.items() if isinstance(value, Slot)}
        self._instance = instance
        self._files: Answers = {}
        self._texts = [v for values in inputs.values() for v in values if type(v) is str]

    def examine(
        self, expected: Expected, setting: Mapping[str, str], prompt: str, era: int
    ) -> None:
        """Before the node runs: work out its key from the values that it is actually handed."""
        links = {}
        for name, link in self.node.links.items():
            value = self.given.get(name)
            if value is None or isinstance(value, tuple):  # a lazy input that was not asked for
                links[name] = expected.link(link, setting)
                continue
            origin = value.origin if isinstance(value, Slot) else Origin(None, prompt="", era=era)
            self.fresh &= origin.prompt in (None, prompt)
            if origin.era != era:
                self.flaw = Flaw("an input was made while Encore was not watching")
            self.flaw = self.flaw or origin.flaw
            if origin.key is None:
                links[name] = self._by_content(value, origin)
            else:
                links[name] = origin.key
                self.flaw = self.flaw or flaw_in(self.slots[name])
                self._join(origin.files)
        known = {name: key for name, key in links.items() if key}
        if len(known) < len(links):
            self.impurity = self.impurity or "it has a lazy input that cannot be known"
        if self.impurity is None:
            self.key = node_key(self.node, known, setting)
            self._note_hidden_inputs()
        self._check_files()
        self._started = time.perf_counter()

    def read(self, read: Read) -> None:
        if self.impurity is None and read not in self.reads:
            known = (state.path for answer in self.reads.values() for state in answer.files)
            if read.kind != "path" or read.name not in known:
                self.reads[read] = read.ask()
            if read.kind == "model" and (part := self.node.trust.reads_beside):
                self.read(read._replace(kind=f"beside {part}"))

    def conclude(self, graph: Graph, outputs: list[Any], prompt: str, era: int) -> Origin:
        """After it has run: replace each output with a slot that knows its origin."""
        self.seconds = time.perf_counter() - self._started
        if self.impurity is None:
            self._check_randomness()
            self._drop_idle_listings()
            self._check_memo()
            self._join(self.reads)
        self._check_files()
        self.fresh &= self.flaw is None
        origin = self._origin(prompt, era)
        guards: dict[str, Guard] = {}
        for place, values in enumerate(outputs):
            kind = self.node.kind.output(place)
            held = [
                s.guards
                for n, s in self.slots.items()
                if may_hold(kind, graph.type_of(self.node.links[n]))
            ]
            shared = frozenset([guards.setdefault(family(kind), Guard())]).union(*held)
            outputs[place] = tag(values, self._slot_origin(origin, place), shared)
        return origin

    def _origin(self, prompt: str, era: int) -> Origin:
        inputs = [slot.origin for slot in self.slots.values()]
        lasting = self.impurity is None and all(origin.prompt is None for origin in inputs)
        true_of = None if lasting else prompt if self.fresh else ""
        if self.impurity is not None or self.key is None:
            return Origin(None, prompt=true_of, pack=self.foreign, era=era)
        own = {self.key.digest: self.seconds} if self.seconds >= _NOTEWORTHY_SECONDS else {}
        costs = {key: cost for origin in inputs for key, cost in origin.costs.items()} | own
        unsaved = frozenset(own).union(*(origin.unsaved for origin in inputs))
        return Origin(self.key.digest, self._files, costs, unsaved, true_of, self.flaw, None, era)

    def _slot_origin(self, origin: Origin, place: int) -> Origin:
        if self.node.name == "EncoreInspect":
            through = place == 0 and "value" in self.slots
            return (
                self.slots["value"].origin if through else Origin(None, prompt="", era=origin.era)
            )
        return origin.of_slot(place)

    def _by_content(self, value: Sequence[Any], origin: Origin) -> str | None:
        if self.foreign is not None:
            return None
        try:
            return content_digest(value)
        except LiveValueError as live:
            self.foreign = origin.pack if isinstance(value, Slot) else "another node"
            maker = self.foreign or "an impure node"
            self.impurity = self.impurity or f"it is given a live object ({live}) by {maker}"
            return None

    def _join(self, files: Answers) -> None:
        for read, answer in files.items():
            if self._files.setdefault(read, answer) != answer:
                self.flaw = self.flaw or _outdated(read.title(answer))

    def _check_files(self) -> None:
        if self.flaw is None and (title := first_changed(self._files)):
            self.flaw = _outdated(title)

    def _note_hidden_inputs(self) -> None:
        """Paths typed into a text box, and the state of the global generator."""
        self._texts += _texts_in(self.node.literals.values())
        for text in self._texts:
            if len(text) < _LONGEST_PATH and os.path.isabs(text) and os.path.isfile(text):
                self.read(Read("path", text))
        self._random = torch.initial_seed(), torch.get_rng_state()

    def _check_randomness(self) -> None:
        # Loaders draw random numbers for weights that they then overwrite.
        if not any(map(is_data, self.node.kind.outputs)) or self.seeded:
            return
        seed, state = self._random
        models = (getattr(v, "first_stage_model", None) for vs in self.given.values() for v in vs)
        if (seed == torch.initial_seed() and not torch.equal(state, torch.get_rng_state())) or any(
            type(model).__module__.startswith(_RANDOM_VAES) for model in models
        ):
            self.impurity = "it draws unseeded random numbers"

    def _drop_idle_listings(self) -> None:
        """A folder's listing does not matter to a node that named each of its files in full."""
        for listing in [read for read in self.reads if read.kind == "listing"]:
            found = {
                r.name for r, a in self.reads.items() if r.folder == listing.folder and a.files
            }
            endings = tuple(folder_paths.supported_pt_extensions)
            named = {text for text in self._texts if text.lower().endswith(endings)}
            if found and found <= named <= set(folder_paths.get_filename_list(listing.folder)):
                del self.reads[listing]

    def _check_memo(self) -> None:
        """A node that keeps state, as the LoRA loaders do, may have kept a file's old content."""
        if not self.reads or not getattr(self._instance, "__dict__", None):
            return
        first = _FIRST_READS.setdefault(self._instance, {})
        for read, answer in self.reads.items():
            if first.setdefault(read, answer) != answer and read.kind != "listing":
                self.flaw = self.flaw or _outdated(read.title(answer))


def _outdated(title: str) -> Flaw:
    return Flaw(f"{title} changed after ComfyUI had loaded it")


def _texts_in(values: Any) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            yield from _texts_in(value.values() if isinstance(value, dict) else value)
