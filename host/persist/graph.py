"""The prompt as a graph: links, trust, and which values may share memory."""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from comfy_execution.graph_utils import is_link

import nodes

from ...cache_backend.keys import digest_json
from ..report.rows import RERUN
from .trust import Packs, Trust, trust_of

Link = tuple[str, int]

_IMMUTABLE = {"INT", "FLOAT", "STRING", "BOOLEAN", "COMBO"}
_MODELS = {"MODEL", "CLIP", "VAE"}
_DATA_HOLDS = {
    "IMAGE": {"IMAGE", "MASK"},
    "MASK": {"IMAGE", "MASK"},
    "LATENT": {"LATENT", "MASK"},
    "SIGMAS": {"SIGMAS"},
    "AUDIO": {"AUDIO"},
    "CLIP_VISION_OUTPUT": {"CLIP_VISION_OUTPUT"},
}
_NEVER_HOLDS = {"MODEL": {"CLIP"}, "CLIP": {"MODEL"}, "CONDITIONING": {"MODEL", "CLIP"}}
_KNOWN = {
    *(*_MODELS, *_DATA_HOLDS, "CONDITIONING", "UPSCALE_MODEL", "CLIP_VISION", "CONTROL_NET"),
    *("GUIDER", "SAMPLER", "NOISE"),
}


def may_hold(output: str, input: str) -> bool:
    """Whether an output of one type can share memory with an input of another."""
    if output in _IMMUTABLE or input in _IMMUTABLE:
        return False
    if output in _DATA_HOLDS:
        return input in _DATA_HOLDS[output] or input not in _KNOWN
    return input not in _NEVER_HOLDS.get(output, ())


def family(output: str) -> str:
    """Outputs of one node may share memory too, but a checkpoint's three parts do not."""
    return output if output in _MODELS else ""


def is_data(output: str) -> bool:
    return output in _IMMUTABLE or output in _DATA_HOLDS or output == "CONDITIONING"


def _type_name(kind: object) -> str:
    """Packs declare types as enums, as lists of choices, and as strings that equal everything."""
    name = "".join(kind) if isinstance(kind, str) else "COMBO"
    return "*" if name.startswith("COMFY_MATCHTYPE") else name


class Kind:
    """What is known of a node class. Asked once, since INPUT_TYPES may list folders."""

    def __init__(self, name: str, packs: Packs) -> None:
        node = nodes.NODE_CLASS_MAPPINGS[name]
        groups = node.INPUT_TYPES()
        hidden = groups.get("hidden", {}).values()
        kinds = {kind if isinstance(kind, str) else kind[0] for kind in hidden}
        self.trust = trust_of(name, node, kinds, packs)
        self.outputs = [_type_name(kind) for kind in node.RETURN_TYPES]
        self.lazy = {
            input
            for group in ("required", "optional")
            for input, spec in groups.get(group, {}).items()
            if len(spec) > 1 and isinstance(spec[1], dict) and spec[1].get("lazy")
        }

    def output(self, slot: int) -> str:
        return self.outputs[slot] if slot < len(self.outputs) else "*"


@dataclass
class Node:
    id: str
    name: str
    kind: Kind
    trust: Trust
    data: Mapping[str, Any]

    @cached_property
    def links(self) -> dict[str, Link]:
        inputs = self.data["inputs"].items()
        return {name: (value[0], int(value[1])) for name, value in inputs if is_link(value)}

    @cached_property
    def literals(self) -> dict[str, Any]:
        inputs = self.data["inputs"].items()
        return {name: value for name, value in inputs if name not in self.links and name != RERUN}

    @cached_property
    def own_parts(self) -> dict[str, str]:
        """Numbers stay readable; text may be a prompt or a secret, and goes in as its digest."""
        parts = {"class": self.name}
        for name, value in self.literals.items():
            is_number = isinstance(value, int | float)
            parts[f"input {name}"] = repr(value) if is_number else digest_json(repr(value))
        if self.trust.has_fingerprint and "is_changed" in self.data:
            parts["fingerprint"] = digest_json(self.data["is_changed"])
        if self.trust.sees_input_order:
            parts["the order of its inputs"] = digest_json(
                [n for n in self.data["inputs"] if n != RERUN]
            )
        if self.trust.sees_its_id:
            parts["id"] = digest_json(self.id)
        return parts

    @property
    def may_be_stored(self) -> bool:
        return all(is_data(kind) or kind not in _KNOWN for kind in self.kind.outputs)

    def needed_links(self) -> list[Link]:
        """Those that are sure to be evaluated."""
        return [link for name, link in self.links.items() if name not in self.kind.lazy]


class Graph:
    def __init__(
        self, dynprompt: Any, kind_of: Callable[[str], Kind], claimed: Container[str]
    ) -> None:
        """`claimed` holds the nodes whose fingerprint came from the client, not from the node."""
        self._dynprompt = dynprompt
        self._kind_of = kind_of
        self._claimed = claimed
        self._nodes: dict[str, Node] = {}
        self._ancestors: dict[str, frozenset[str]] = {}
        self._twins: dict[str, str] = {}
        self._roots: dict[Link, frozenset[tuple[str, str]]] = {}

    def __getitem__(self, id: str) -> Node:
        if id not in self._nodes:
            data = self._dynprompt.get_node(id)
            kind = self._kind_of(data["class_type"])
            self._nodes[id] = Node(id, data["class_type"], kind, self._trust(id, kind, data), data)
        return self._nodes[id]

    def is_original(self, id: str) -> bool:
        return id in self._dynprompt.get_original_prompt()

    def upward(self, id: str, done: Container[str]) -> Iterator[Node]:
        """The node and its ancestors, ancestors first, less those done. Chains can be long."""
        stack, seen = [(id, False)], set()
        while stack:
            id, is_ready = stack.pop()
            if is_ready:
                yield self[id]
            elif id not in done and id not in seen:
                seen.add(id)
                stack.append((id, True))
                stack.extend((source, False) for source, _ in self[id].links.values())

    def ancestors(self, id: str) -> frozenset[str]:
        for node in self.upward(id, self._ancestors):
            sources = {source for source, _ in node.links.values()}
            self._ancestors[node.id] = frozenset(sources).union(*map(self._ancestors.get, sources))  # type: ignore[arg-type]
            # The host runs equal nodes once and gives all their consumers the same object.
            inputs = {
                name: (self._twins[source], slot) for name, (source, slot) in node.links.items()
            }
            self._twins[node.id] = digest_json([node.name, node.literals, inputs])
            for slot, output in enumerate(node.kind.outputs):
                held = (
                    link for link in node.links.values() if may_hold(output, self.type_of(link))
                )
                own = frozenset(
                    () if output in _IMMUTABLE else [(self._twins[node.id], family(output))]
                )
                self._roots[node.id, slot] = own.union(*map(self._roots_of, held))
        return self._ancestors[id]

    def shared(self, id: str) -> frozenset[tuple[str, str]]:
        """Names for all the memory that a node can reach through its inputs."""
        self.ancestors(id)
        return frozenset().union(*map(self._roots_of, self[id].links.values()))

    def type_of(self, link: Link) -> str:
        source, slot = self.behind_inspectors(link)
        return self[source].kind.output(slot)

    def behind_inspectors(self, link: Link) -> Link:
        while link[1] == 0 and (node := self[link[0]]).name == "EncoreInspect":
            link = node.links.get("value", (node.id, 1))
        return link

    def _roots_of(self, link: Link) -> frozenset[tuple[str, str]]:
        if link in self._roots:
            return self._roots[link]
        return self.shared(link[0]) | {
            (self._twins[link[0]], "")
        }  # a slot that the class does not declare

    def _trust(self, id: str, kind: Kind, data: Mapping[str, Any]) -> Trust:
        if not self.is_original(id):
            parent = self[self._dynprompt.get_real_node_id(id)].trust
            return Trust("another node made it", kind.trust.foreign or parent.foreign or "ComfyUI")
        for name, values in kind.trust.random_when.items():
            if is_link(value := data["inputs"].get(name)) or value in values:
                return Trust("it draws unseeded random numbers")
        if kind.trust.has_fingerprint and "is_changed" in data:
            if id in self._claimed:
                return Trust("its fingerprint came with the prompt")
            marks = data["is_changed"] if isinstance(data["is_changed"], list) else [[]]
            if not all(isinstance(m, str | int | float | None) and m == m for m in marks):
                return Trust("it asks to run every time")
        return kind.trust
