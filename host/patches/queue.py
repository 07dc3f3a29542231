"""Following the host's queue, for the journal."""

from collections.abc import Callable
from typing import Any

from .patch import Patch


def patches(queue_changed: Callable[[Any], None], job_starts: Callable[[], None]) -> list[Patch]:
    """The journal needs the first, and is better for the second."""
    changes = Patch(
        "server:PromptServer.queue_updated",
        ("self",),
        queue_changed,
        why="The host calls it after every change to the queue, whoever made the change.",
        if_missing="The queue does not survive a crash.",
    )
    starts = Patch(
        "execution:PromptExecutor.execute",
        (),
        job_starts,
        why="The journal gets a moment to note that a job is running, before the job can crash.",
        if_missing="A job that crashes the host at once may be lost, or its crash not counted.",
    )
    return [changes, starts]
