"""EncoreCacheStats."""

from typing import Any

from comfy_api.latest import io
from comfy_execution.utils import get_executing_context

from ..host.http import overview
from .base import EncoreNode


class EncoreCacheStats(EncoreNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="EncoreCacheStats",
            display_name="Cache Stats (Encore)",
            category="utils",
            description="Shows the time saved, the hit rate and the disk space used.",
            search_aliases=["cache", "statistics", "time saved", "disk usage"],
            inputs=[
                io.AnyType.Input(
                    "after", optional=True, tooltip="Wire anything here to run after it."
                )
            ],
            outputs=[
                io.String.Output("report", tooltip="The report as text."),
                io.String.Output("json", tooltip="The report as JSON."),
            ],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: object) -> float:
        return float("nan")

    @classmethod
    def execute(cls, after: Any = None) -> io.NodeOutput:
        # Where Encore does not follow the executor, this is how the page hears of the prompt.
        cls.runtime.record_of(get_executing_context().prompt_id).publish_if_unfollowed()
        text, data = overview.text_and_json(cls.runtime)
        return io.NodeOutput(text, data, ui={"text": [text]})
