"""The nodes of a prompt: their classes, their links, and the part of each key that they give."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...cache_backend.keys import digest_json
from ..edges import reached
from ..report.rows import RERUN
from ..watch.owners import Home, Owners

Link = tuple[str, int]

WORKFLOW_INPUTS = ("PROMPT", "EXTRA_PNGINFO")
_HARMLESS_HIDDEN = ("UNIQUE_ID", "COMFY_USAGE_SOURCE", "AUTH_TOKEN_COMFY_ORG", "API_KEY_COMFY_ORG")
# What watching cannot see of core nodes. Such a list may only ever make Encore more careful.
_HAZARDS = {"SeedVR2TemporalChunk": "free_memory", "TrainLoraNode": "trains"}
# People change these from run to run, and no node is known to leave other marks for them.
_INCIDENTAL = ("seed", "steps", "cfg", "denoise")
_WORKED_ON = ("MODEL", "CLIP", "VAE", "CONDITIONING", "LATENT", "IMAGE", "MASK", "STRING", "*")
_DEEPEST_SETTING = 4


def is_link(value: object) -> bool:
    """As the host tells a link from a value."""
    is_pair = isinstance(value, list) and len(value) == 2
    return is_pair and isinstance(value[0], str) and isinstance(value[1], int | float)  # type: ignore[index]


def _type_name(kind: object) -> str:
    """Packs declare types as enums, as lists of choices, and as strings that equal everything."""
    name = "".join(kind) if isinstance(kind, str) else "COMBO"
    return "*" if name.startswith("COMFY_MATCHTYPE") else name


def _hidden_name(kind: Any) -> str:
    """The host fills in a hidden input only if it is declared by a name, alone or in a tuple."""
    name = kind[0] if isinstance(kind, tuple) and kind else kind
    return "".join(name) if isinstance(name, str) else ""


class Kind:
    """What is known of a node class. It is asked once, since INPUT_TYPES may list folders."""

    def __init__(self, name: str, node: Any, owners: Owners) -> None:
        groups = node.INPUT_TYPES()
        self.node = node
        self.packs = owners.packs_of_node(node, getattr(node, node.FUNCTION, None))
        self.is_ours = owners.of_type(node) is Home.ENCORE
        self.is_output = bool(getattr(node, "OUTPUT_NODE", False))
        self.outputs = [_type_name(kind) for kind in node.RETURN_TYPES]
        self.input_types = {
            input: _type_name(spec[0])
            for group in ("required", "optional")
            for input, spec in groups.get(group, {}).items()
            if isinstance(spec, tuple | list) and spec
        }
        self.hidden = {input: _hidden_name(it) for input, it in groups.get("hidden", {}).items()}
        hidden = set() if self.is_ours else set(self.hidden.values())
        self.sees_its_id = "UNIQUE_ID" in hidden
        unknown = hidden - {*WORKFLOW_INPUTS, *_HARMLESS_HIDDEN, "DYNPROMPT"}
        # Such a node can fetch any node's value, so none may be left out of its prompt.
        self.reaches_the_executor = "EXECUTION_LIST" in hidden or bool(unknown and not self.packs)
        # Encore's inspector hands this input on as its first output, and so changes no key.
        self.passes_through = "value" if self.is_ours and name == "EncoreInspect" else None
        self.hazard = _HAZARDS.get(name)
        if self.reaches_the_executor or "DYNPROMPT" in hidden:
            self.hazard = "reads_workflow"
        elif getattr(node, "API_NODE", False) or "comfy_api_nodes" in node.__module__:
            self.hazard = "network"
        elif getattr(node, "NOT_IDEMPOTENT", False):
            self.hazard = "asks_to_run"

    def output(self, slot: int) -> str:
        return self.outputs[slot] if slot < len(self.outputs) else "*"


@dataclass
class Node:
    """A node as it is when its turn comes. Another node may have edited it since it was queued."""

    id: str
    kind: Kind
    data: Mapping[str, Any]
    graph: "Graph"

    @property
    def name(self) -> str:
        return str(self.data["class_type"])

    @cached_property
    def links(self) -> dict[str, Link]:
        inputs = self.data["inputs"].items()
        return {name: (value[0], int(value[1])) for name, value in inputs if is_link(value)}

    @cached_property
    def literals(self) -> dict[str, Any]:
        inputs = self.data["inputs"].items()
        return {name: value for name, value in inputs if name not in self.links and name != RERUN}

    @cached_property
    def parts(self) -> dict[str, str]:
        """Numbers stay readable. Text may be a prompt or a secret, and goes in as its digest."""
        parts = {"class": self.name}
        for name, value in self.literals.items():
            is_number = isinstance(value, int | float)
            parts[f"input {name}"] = repr(value) if is_number else digest_json(repr(value))
        # Encore itself gives this loader a fingerprint, which only stands for the file.
        if "is_changed" in self.data and self.name != "UpscaleModelLoader":
            parts["fingerprint"] = digest_json(repr(self.data["is_changed"]))
        if self.kind.packs:
            parts["input order"] = digest_json([n for n in self.data["inputs"] if n != RERUN])
        if self.kind.sees_its_id:
            parts["id"] = digest_json(self.id)
        return parts

    @cached_property
    def signature(self) -> str:
        """The same for runs of a node that differ only in seed, prompt, steps and the like."""
        return self._signature(0)

    def _signature(self, depth: int) -> str:
        settings: dict[str, object] = {}
        for name, value in {**self.literals, **self.links}.items():
            kind = self.kind.input_types.get(name)
            if name.endswith(_INCIDENTAL) or (kind == "STRING" and _is_phrase(name, value)):
                continue
            if name in self.literals:
                settings[name] = repr(value)
            elif kind not in _WORKED_ON and depth < _DEEPEST_SETTING:  # a sampler's name, say
                settings[name] = self.graph[value[0]]._signature(depth + 1)
        return digest_json([self.name, settings])

    @property
    def hazard(self) -> str | None:
        """The code of a reason why its result cannot be keyed, if that is known before it runs."""
        if self.kind.hazard or self.graph.is_rewritten(self.id):
            return self.kind.hazard or "rewritten"
        if "is_changed" not in self.data:
            return None
        if self.id in self.graph.claimed:
            return "claimed_fingerprint"
        marks = self.data["is_changed"] if isinstance(self.data["is_changed"], list) else [[]]
        is_steady = all(isinstance(it, str | int | float | None) and it == it for it in marks)
        return None if is_steady else "asks_to_run"


def _is_phrase(name: str, value: object) -> bool:
    words = ("text", "prompt", "positive", "negative", "wildcard")
    return any(word in name.lower() for word in words) or " " in str(value).strip()


class Graph:
    def __init__(self, dynprompt: Any, kinds: Mapping[str, Kind], claimed: Container[str]) -> None:
        """`claimed` holds the nodes whose fingerprint came from the client, not from the node."""
        self.queued: Mapping[str, Any] = dynprompt.get_original_prompt()
        self.claimed = claimed
        self._dynprompt = dynprompt
        self._kinds = kinds

    def __getitem__(self, id: str) -> Node:
        data = self._dynprompt.get_node(id)
        return Node(id, self._kinds[data["class_type"]], data, self)

    def shown_as(self, id: str) -> str:
        """The node in the queued workflow: this one, or the one that expanded into it."""
        return str(self._dynprompt.get_real_node_id(id))

    def is_rewritten(self, id: str) -> bool:
        return id in self.queued and self._dynprompt.get_node(id) is not self.queued[id]

    def in_order(self, outputs: Iterable[str]) -> Iterator[Node]:
        """These nodes and their ancestors, ancestors first. Chains are too long for recursion."""
        stack, seen = [(id, False) for id in outputs], set()
        while stack:
            id, is_ready = stack.pop()
            if is_ready:
                yield self[id]
            elif id not in seen:
                seen.add(id)
                stack += [(id, True), *((source, False) for source, _ in self[id].links.values())]

    def descendants(self, id: str) -> set[str]:
        return reached(id, self._consumers)

    @cached_property
    def links(self) -> set[Link]:
        """Every output that a queued node takes."""
        values = (value for node in self.queued.values() for value in node["inputs"].values())
        return {(link[0], int(link[1])) for link in filter(is_link, values)}

    @cached_property
    def _consumers(self) -> dict[str, set[str]]:
        consumers: dict[str, set[str]] = {}
        for id, node in self.queued.items():
            for link in filter(is_link, node["inputs"].values()):
                consumers.setdefault(link[0], set()).add(id)
        return consumers
