"""A queued prompt, as the journal holds it."""

import copy
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from comfy_execution.graph_utils import is_link

import nodes

Graph = dict[str, dict[str, Any]]

# The host keeps its own tokens apart from `extra_data`, but a script or a pack may add others.
_SECRET_NAME = re.compile(r"api_?key|(auth|access|api)_?token|^token$|secret|password", re.I)
_API_WORD = re.compile(r"(?<![A-Z])API(?![A-Z][A-Z])|(?<![a-zA-Z])api(?![a-z])|Api(?![a-z])")


class Item(NamedTuple):
    """The part of the host's queue item that may be written down. Its tokens come after these."""

    number: float
    id: str
    prompt: Graph
    extra_data: dict[str, Any]
    outputs: list[str]


@dataclass(frozen=True)
class Job:
    """What is needed to list a job and to decide about it, without its prompt."""

    name: str  # in the journal; a client may use one prompt id twice
    id: str
    user: str
    order: tuple[float, float]  # when its process started, and its number in that queue
    queued: float
    workflow_id: str | None
    title: str | None
    crashes: int = 0  # how often its process ended while it was running
    files: dict[str, Any] = field(default_factory=dict)  # from `inputs.describe`


def content_of(item: Item) -> dict[str, Any]:
    extra = {name: value for name, value in item.extra_data.items() if not is_secret(name)}
    return {"prompt": item.prompt, "extra_data": extra, "outputs": item.outputs}


def is_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def workflow_of(extra_data: Mapping[str, Any]) -> dict[str, Any]:
    """The workflow that saved images get. A script may send none, or anything in its place."""
    info = extra_data.get("extra_pnginfo")
    workflow = info.get("workflow") if isinstance(info, dict) else None
    return workflow if isinstance(workflow, dict) else {}


def title_of(item: Item) -> str | None:
    """The workflow's name, which Encore's page sends along, or else that of the files it saves."""
    sent = item.extra_data.get("encore")
    names = (
        sent.get("name") if isinstance(sent, dict) else None,
        *(item.prompt[id]["inputs"].get("filename_prefix") for id in sorted(item.outputs)),
    )
    return next((name for name in names if name and isinstance(name, str)), None)


def outline(prompt: Graph) -> Graph:
    """The nodes without their inputs, which is what a page needs to show progress."""
    return {
        id: {"class_type": node["class_type"], "_meta": node.get("_meta") or {}}
        for id, node in prompt.items()
    }


def needed_nodes(prompt: Graph, outputs: list[str]) -> Iterator[dict[str, Any]]:
    """The nodes that feed these outputs. A prompt also lists those that feed nothing."""
    seen, pending = set(outputs), list(outputs)
    while pending:
        if (node := prompt.get(pending.pop())) is not None:
            yield node
            for value in node.get("inputs", {}).values():
                if type(value) is list and is_link(value) and value[0] not in seen:
                    seen.add(value[0])
                    pending.append(value[0])


def may_cost_money(node: Mapping[str, Any]) -> bool:
    """Many packs do not mark their API nodes, so a name that suggests one is enough."""
    kind = nodes.NODE_CLASS_MAPPINGS.get(node["class_type"])
    return bool(
        getattr(kind, "API_NODE", False)
        or needs_account(node)
        or _API_WORD.search(f"{node['class_type']} {getattr(kind, 'CATEGORY', '')}")
        or any(map(is_secret, node["inputs"]))
    )


def needs_account(node: Mapping[str, Any]) -> bool:
    """Whether it is one of the host's own API nodes, which run on the user's Comfy account."""
    kind = nodes.NODE_CLASS_MAPPINGS.get(node["class_type"])
    return str(getattr(kind, "RELATIVE_PYTHON_MODULE", "")).startswith("comfy_api_nodes")


def as_submitted(prompt: Graph) -> Graph:
    """A copy to validate. Validation unwrapped the list values, and would take them for links."""
    submitted = copy.deepcopy(prompt)
    for node in submitted.values():
        for name, value in node.get("inputs", {}).items():
            if isinstance(value, dict) or (isinstance(value, list) and not is_link(value)):
                node["inputs"][name] = {"__value__": value}
    return submitted
