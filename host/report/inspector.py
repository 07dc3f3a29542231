"""What an inspector shows: the record of the node that its value comes from."""

from collections.abc import Mapping

from ...cache_backend.reasons import Reason
from ...cache_backend.runs import node_line
from ...cache_backend.units import format_seconds, format_size
from .changes import Node
from .workflow import Prompt

NAME = "EncoreInspect"


def sources(prompt: Prompt) -> dict[str, str | None]:
    """For every inspector in the prompt, whether or not it ran, the node that it looks at."""
    return {id: source(prompt, id) for id in list(prompt.graph) if prompt.class_of(id) == NAME}


def source(prompt: Prompt, id: str) -> str | None:
    for _ in prompt.graph:  # bounded, since inspectors that feed no output may be wired in a ring
        if id not in prompt.graph or not isinstance(link := prompt.inputs(id).get("value"), list):
            break
        if prompt.class_of(id := str(link[0])) != NAME:
            return id
    return None


def unknown(obstacle: Reason | None) -> Reason:
    return Reason("inspect.unfollowed", reason=obstacle) if obstacle else Reason("inspect.unknown")


def report(node: Node | None, obstacle: Reason | None) -> str:
    if node is None or node.get("unseen"):
        return str(unknown(obstacle))
    facts: Mapping[str, str | None] = {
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
