"""Workflows on real third-party packs, which are found on the machine and never committed.

Each workflow is a function of a seed that returns a prompt for `run_as_page`. The ids of its
loaders start with "load", its last sampler is "sampler" (an earlier one is "first"), and its
result is shown by "out".
"""

from . import image_workflows, video_workflows
from .requests import run_as_page
from .server import server_with_packs, write_frame, write_wildcard

__all__ = [
    "NOT_RUN",
    "WORKFLOWS",
    "run_as_page",
    "server_with_packs",
    "write_frame",
    "write_wildcard",
]

WORKFLOWS = video_workflows.WORKFLOWS | image_workflows.WORKFLOWS
NOT_RUN = {
    "PathchSageAttentionKJ, switched on": "SageAttention needs a GPU",
    "WanVideoTextEncode with its encoder": "the encoder's size is fixed at 11 GB",
    "FaceDetailer": "it takes a trained detector, not SEGS",
}
