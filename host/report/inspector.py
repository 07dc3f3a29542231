"""What an inspector shows: the record of the node that its value comes from."""

from collections.abc import Mapping
from typing import Any

from comfy_execution.graph_utils import is_link

from ...cache_backend.reasons import Reason
from ...cache_backend.runs import Run, node_line
from ...cache_backend.units import format_seconds, format_size

NAME = "EncoreInspect"


def reports(graph: Mapping[str, Any], run: Run, obstacle: Reason | None) -> dict[str, str]:
    """For every inspector in the prompt, whether or not it ran."""
    nodes = {node["id"]: node for node in run["nodes"]}
    inspectors = (id for id, node in graph.items() if node["class_type"] == NAME)
    return {id: _report(nodes.get(_source(graph, id)), obstacle) for id in inspectors}


def _source(graph: Mapping[str, Any], id: str) -> str:
    for _ in graph:  # bounded, since inspectors that feed no output may be wired in a ring
        link = graph[id]["inputs"].get("value")
        if not is_link(link) or link[0] not in graph:
            break
        if graph[id := str(link[0])]["class_type"] != NAME:
            return id
    return ""


def _report(node: Mapping[str, Any] | None, obstacle: Reason | None) -> str:
    if node is None and obstacle:
        return f"Only upscales are followed, because {obstacle}."
    if node is None:
        return "Nothing is known of this value in this run."
    facts = {
        "Size": format_size(node["size"]) if node["size"] else "",
        "Build time": format_seconds(node["build_seconds"]) if node["build_seconds"] else "",
        "Differs from the nearest earlier run in": ", ".join(node["differs"]),
        "Key": node["key"],
    }
    return "\n".join(
        [
            f"#{node['id']} {node['class']}",
            node_line(node),
            *(f"{title}: {fact}" for title, fact in facts.items() if fact),
            *(f"  {name}: {part[:16]}" for name, part in node["parts"].items() if name != "class"),
        ]
    )
