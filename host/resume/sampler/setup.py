"""Switching the resuming of samplers on. Without it, the workflow cache works as before."""

import logging
from typing import TYPE_CHECKING

from ...runtime import Runtime

if TYPE_CHECKING:
    from ...persist.follower import Follower


def resume_samplers(runtime: Runtime, follower: "Follower") -> None:
    try:
        from .samplers import Samplers  # it imports parts of the host that another version may lack

        patch = Samplers(follower).patch
        runtime.patches.append(patch)
        patch.install()
    except Exception:
        logging.getLogger("encore").exception("Encore: samplers cannot be resumed on this host.")
