"""The rows of a prompt as the nodes of a run, each with its reason."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...cache_backend.captions import Caption
from ...cache_backend.keys import differing_parts
from ...cache_backend.reasons import Reason
from ...cache_backend.runs import Run
from . import changes
from .changes import Nearest, Node, Nodes
from .rows import COMPUTED, Row
from .workflow import Prompt

_OF_THE_RUN = ("id", "outcome", "saved_seconds", "pack")
_OF_THE_VALUE = ("key", "parts", "size", "build_seconds", "pixels")
_IN_THE_STORE = ("stored", "invalidated", "restored")
_SEEDS = ("seed", "noise_seed")
_MOST_WORDS = 100


def describe(prompt: Prompt, rows: Mapping[str, Row], earlier: Sequence[Run]) -> list[Node]:
    """`earlier` has the runs of the prompt's workflow, newest first, and `rows` has every node."""
    nodes = {id: _facts(prompt, row) for id, row in rows.items()}
    rivals = [{node["id"]: node for node in run["nodes"]} for run in earlier if "workflow" in run]
    if prompt.workflow()["identity"] is None:
        rivals = [rival for rival in rivals if changes.looks_alike(nodes, rival)]
    found = changes.nearest_results(nodes, rivals)
    for id, node in nodes.items():
        row, nearest = rows[id], found.get(id)
        cause, differs = Reason("cause.new"), []
        if row.outcome in COMPUTED:
            cause = row.obstacle or _cause(row, nearest, nodes)
            if nearest and nearest.node["parts"] and node["parts"]:
                differs = differing_parts(nearest.node["parts"], node["parts"])
        elif nearest and not nearest.changes and row.outcome in ("held", "spared", "shared"):
            node |= {name: node[name] or nearest.node[name] for name in _OF_THE_VALUE}
        twin = changes.title(nodes[row.twin]) if row.twin in nodes else ""
        node["reason"] = str(row.reason(cause, twin))
        node["summary"] = row.summary(cause, twin).to_json()
        node["details"] = [clause.to_json() for clause in row.details(cause)]
        node["differs"] = [_short_name(part) for part in differs]
    return [nodes[id] for id in changes.upstream_first(nodes)]


def captions(run: Run) -> Iterator[Caption]:
    """For the results of the run that are in the store."""
    nodes, name = {node["id"]: node for node in run["nodes"]}, run["workflow"]["name"]
    for node in nodes.values():
        if node["outcome"] in _IN_THE_STORE and node["key"]:
            lineage = list(_lineage(node, nodes))
            seed = next(filter(None, (_seed(other, nodes) for other in lineage)), None)
            parts = (part for other in lineage for part in other["parts"])
            files = [part.removeprefix("file ") for part in parts if part.startswith("file ")]
            titles = [other["title"] for other in (*lineage, *nodes.values())]
            words = list(dict.fromkeys(filter(None, (name, seed, *files, *titles))))
            facts = {"workflow": name, "seed": seed, **{n: node[n] for n in ("title", "pixels")}}
            yield Caption(node["key"], run["id"], words[:_MOST_WORDS], facts)


def _facts(prompt: Prompt, row: Row) -> dict[str, Any]:
    return {
        **{name: getattr(row, name) for name in (*_OF_THE_RUN, *_OF_THE_VALUE)},
        "class": row.name,
        "state": row.state,
        "title": prompt.title(row.id),
        "inputs": prompt.inputs(row.id),
    }


def _cause(row: Row, nearest: Nearest | None, nodes: Nodes) -> Reason:
    if nearest is None:
        return Reason("cause.new")
    if nearest.changes:
        return changes.cause(row.id, nearest, nodes)
    was_removed = nearest.node["outcome"] in _IN_THE_STORE and row.outcome != "ran"
    return row.why_every_time or Reason("cause.removed" if was_removed else "cause.not_kept")


def _short_name(part: str) -> str:
    kind, _, name = part.partition(" ")
    return {"input": f"`{name}`", "link": f"`{name}`", "file": name}.get(kind, part)


def _lineage(node: Node, nodes: Nodes) -> Iterator[Node]:
    """The node and all that feed it, nearest first."""
    seen, waiting = {node["id"]}, deque([node])
    while waiting:
        yield (node := waiting.popleft())
        for _, source in changes.links(node):
            if source not in seen:
                seen.add(source)
                waiting.append(nodes[source])


def _seed(node: Node, nodes: Nodes) -> str | None:
    """As text, because a seed can have more digits than a JavaScript number."""
    value = next((node["inputs"][name] for name in _SEEDS if name in node["inputs"]), None)
    if isinstance(value, list):
        value = nodes[value[0]]["inputs"].get("value")
    return value if isinstance(value, str) and value.isdigit() else None
