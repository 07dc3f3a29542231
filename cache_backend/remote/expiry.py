"""Pruning the remote by age, as a lifecycle rule would."""

from ..entries import Phrase, StoreError
from ..local.maintenance import Progress, Removal
from ..settings import Settings
from . import records
from .bucket import Bucket
from .errors import translate
from .publisher import FRESH_SECONDS


def prune_remote(settings: Settings, now: float, *, dry_run: bool, progress: Progress) -> Removal:
    """Entries go before blobs, and nothing goes whose name Encore could not have made."""
    if not settings.remote:
        raise StoreError(Phrase("remote.not_set"))
    if settings.remote_read_only and not dry_run:
        raise StoreError(Phrase("remote.read_only"))
    removal, seen = Removal(), 0
    try:
        bucket = Bucket(settings.remote)
        for kind in records.KINDS:
            oldest = now - settings.ttl - (FRESH_SECONDS if kind == "blobs" else 0)
            for page in bucket.pages(f"{records.FOLDER}/{kind}"):
                due = {
                    name: size
                    for name, size, at in page
                    if at < oldest and records.NAME.fullmatch(name)
                }
                if due and not dry_run:
                    bucket.delete(list(due))
                removal.bytes += sum(due.values())
                removal.entries += len(due) if kind == "entries" else 0
                progress(seen := seen + len(page), 0)
    except Exception as error:
        raise StoreError(Phrase("remote.failed", cause=translate(error).reason)) from None
    return removal
