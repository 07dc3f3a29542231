"""EncoreInspect."""

from typing import Any

from comfy_api.latest import io
from comfy_execution.utils import get_executing_context

from ..host.report import inspector
from .base import EncoreNode


class EncoreInspect(EncoreNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        same = io.MatchType.Template("value")
        return io.Schema(
            node_id=inspector.NAME,
            display_name="Inspect Cache (Encore)",
            category="utils",
            description="Shows whether a value was restored or computed, and why.",
            search_aliases=["cache", "why did it run", "debug", "explain", "hit or miss"],
            inputs=[io.MatchType.Input("value", same, tooltip="Any output of any node.")],
            outputs=[
                io.MatchType.Output(same, "value", "value", tooltip="The same value."),
                io.String.Output("report", tooltip="The report, as of when this node last ran."),
            ],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, value: Any) -> io.NodeOutput:
        record = cls.runtime.record_of(get_executing_context().prompt_id)
        return io.NodeOutput(value, record.inspect(cls.hidden.unique_id))
