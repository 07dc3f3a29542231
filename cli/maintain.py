"""`encore verify`, `prune` and `clear`."""

import argparse
import dataclasses
import sys

from ..cache_backend import journal
from ..cache_backend.local import maintenance
from ..cache_backend.units import format_size
from .console import answer, complain, progress_bar
from .home import home, open_store


def verify(args: argparse.Namespace) -> None:
    with open_store(args) as store, progress_bar("verify", "B") as progress:
        verdict = maintenance.verify(store.disk, progress=progress)
    folder = str(store.settings.cache_dir)
    text = (
        f"{verdict.entries} entries in {folder} are intact. "
        f"Removed {verdict.damaged} damaged and {verdict.orphans} orphaned items."
        + (" The index was ruined, and has been replaced." if verdict.index_rebuilt else "")
    )
    answer(args, {"folder": folder, **dataclasses.asdict(verdict)}, text)


def prune(args: argparse.Namespace) -> None:
    with open_store(args) as store, progress_bar("prune", " entries") as progress:
        if hasattr(args, "remote"):
            from ..cache_backend.remote.expiry import prune_remote

            now, place = store.machine.clock(), store.settings.remote
            removal = prune_remote(store.settings, now, dry_run=args.dry_run, progress=progress)
        else:
            place = str(store.settings.cache_dir)
            removal = maintenance.prune(store.disk, dry_run=args.dry_run, progress=progress)
    _report(args, "Would remove" if args.dry_run else "Removed", removal, place)


def clear(args: argparse.Namespace) -> int:
    with open_store(args) as store:
        folder = store.settings.cache_dir
        asks = not args.yes and not args.json and sys.stdin.isatty() and sys.stdout.isatty()
        question = f"Remove every stored result in {folder}, and all unfinished jobs? [y/N] "
        if asks and input(question).lower() not in ("y", "yes"):
            complain("Nothing was removed.")
            return 1
        with progress_bar("clear", " entries") as progress:
            removal = maintenance.clear(store.disk, progress=progress)
    journal.clear(home())
    _report(args, "Removed", removal, folder)
    return 0


def _report(
    args: argparse.Namespace, verb: str, removal: maintenance.Removal, folder: object
) -> None:
    details = [f"{count} {reason}" for reason, count in removal.reasons.items()]
    details += [f"{removal.orphans} orphaned files"] if removal.orphans else []
    text = f"{verb} {removal.entries} entries ({format_size(removal.bytes)}) from {folder}"
    text += f": {', '.join(details)}." if details else "."
    answer(args, {"folder": str(folder), **dataclasses.asdict(removal)}, text)
