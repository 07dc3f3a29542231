"""Switching the workflow cache on, or saying why it is off."""

import atexit
import logging
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any

import folder_paths
from comfy.cli_args import args
from server import PromptServer

from ...cache_backend.reasons import Reason
from ...cache_backend.store import Store
from .. import internals
from ..runtime import Runtime

if TYPE_CHECKING:
    from .follower import Follower

OnFollowing = Callable[[Runtime, "Follower"], None]
_EXIT_PATIENCE_SECONDS = 1


async def switch_on(runtime: Runtime, on_following: OnFollowing) -> None:
    """`on_following` is called once the executor is being followed, and before any prompt."""
    if (store := runtime.store) is None:
        return
    if args.cache_none:
        runtime.stop_persisting(Reason("off.cache_none"))
        return

    async def once_packs_have_loaded(_: object) -> None:
        try:
            _follow(runtime, store, on_following)
        except Exception:
            _give_up(runtime)

    PromptServer.instance.app.on_startup.append(once_packs_have_loaded)


def _follow(runtime: Runtime, store: Store, on_following: OnFollowing) -> None:
    startup: Any = sys.modules.get("encore_startup")
    if startup is not None:
        startup.listener = lambda event, arguments: None
    missing = internals.missing_for_persistence() or (startup is None and "prestartup script")
    if missing:
        runtime.stop_persisting(Reason("off.unknown_host", name=missing))
        return

    from ..patches import chance, executor, models, readers
    from ..patches.patch import CACHE_IS_OFF, replace_copies
    from ..watch.generators import Generators
    from ..watch.owners import Owners
    from ..watch.tracer import Tracer
    from .follower import Follower
    from .services import Services

    pack_folders = folder_paths.get_folder_paths("custom_nodes")
    owners = Owners(internals.host_folder(), pack_folders, Path(__file__).parents[2])
    tracer, generators, services = Tracer(owners), Generators(), Future[Services]()
    follower = Follower(runtime, tracer, services)
    patches = [*readers.patches(tracer), *chance.patches(tracer), *models.patches(tracer)]
    for patch in (*patches, *executor.patches(follower)):
        runtime.patches.append(patch)
        patch.on_fault = follower.look_away
        if not patch.install() and patch.if_missing == CACHE_IS_OFF:
            runtime.stop_persisting(Reason("off.unknown_host", name=patch.target))
            return
    on_following(runtime, follower)
    readers.follow_imports(patches)
    replace_copies(patches)
    startup.listener = tracer.hear
    runtime.on_memory_shortage.append(lambda: tracer.hazard("short_of_memory", is_certain=True))

    def measure() -> None:
        try:
            made = Services(store, owners, tracer, generators, startup)
        except Exception as error:
            _give_up(runtime)
            services.set_exception(error)
        else:
            atexit.register(made.entries.digests.wait, _EXIT_PATIENCE_SECONDS)
            runtime.on_clear.append(made.doubts.forget)
            services.set_result(made)

    threading.Thread(target=measure, name="encore-environment", daemon=True).start()


def _give_up(runtime: Runtime) -> None:
    logging.getLogger("encore").exception("Encore: the workflow cache could not start.")
    runtime.stop_persisting(Reason("off.failed"))
