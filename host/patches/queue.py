"""Following the host's queue, for the journal."""

from collections.abc import Callable
from typing import Any

from .patch import Around, Patch


def install(queue_changed: Callable[[Any], None], job_starts: Callable[[], None]) -> bool:
    """False if the queue cannot be followed."""

    def taking_a_job() -> Around:
        yield
        job_starts()

    changes = Patch(
        "server:PromptServer.queue_updated",
        ("self",),
        queue_changed,
        why="The host calls it after every change to the queue, whoever made the change.",
        if_missing="The queue does not survive a crash.",
    )
    starts = Patch(
        "execution:PromptQueue.get",
        (),
        taking_a_job,
        why="The journal gets a moment to note that a job is running, before the job can crash.",
        if_missing="A job that crashes the host at once may be lost, or its crash not counted.",
    )
    if not changes.install():
        return False
    starts.install()
    return True
