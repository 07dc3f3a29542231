"""What all of Encore's nodes have."""

from typing import ClassVar

from comfy_api.latest import io

from ..host.runtime import Runtime


class EncoreNode(io.ComfyNode):
    """The host makes its own instances of a node, so the runtime is handed to the class."""

    runtime: ClassVar[Runtime]
