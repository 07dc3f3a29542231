"""The routes for stored results and for runs.

The host has one cache for all its users, so with several of them no entry says what it is of.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

from aiohttp import web
from comfy.cli_args import args

from ...cache_backend import gallery, reports
from ...cache_backend.keys import digest_json
from ...cache_backend.local import maintenance
from ...cache_backend.local.database import FAILURES
from ...cache_backend.reasons import Reason
from ...cache_backend.runs import KEPT
from ..runtime import Runtime
from .given import Given, Refusal, choice, field, key, keys, number

_LARGEST_PAGE = 200


class Results:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def entries(self, given: Given) -> object:
        order, (search, limit, offset) = choice(given, "sort", reports.ORDERS), _paging(given)
        store = self._runtime.require_store()
        found = reports.entries(store, search=search, order=order, limit=limit + 1, offset=offset)
        for entry in found if args.multi_user else ():
            label = entry["parts"].get("class", entry["kind"])
            entry.update(label=label, parts={}, thumbnail=False, stale=entry["stale"] and "stale")
        return {"entries": found[:limit], "more": len(found) > limit, "private": args.multi_user}

    def gallery(self, given: Given) -> object:
        search, limit, offset = _paging(given)
        page = gallery.page(
            self._runtime.require_store(),
            search=search,
            order=choice(given, "sort", gallery.ORDERS),
            only_pinned=choice(given, "pinned", ("false", "true")) == "true",
            limit=limit,
            offset=offset,
        )
        for run in page["runs"] if args.multi_user else ():
            run.update(id=digest_json(run["id"]), workflow=None, seed=None, picture=None)
            for entry in run["entries"]:
                entry.update(label="", title=None, workflow=None, seed=None, thumbnail=False)
        return {**page, "private": args.multi_user}

    def thumbnail(self, given: Given) -> object:
        store = self._runtime.require_store()
        manifest = None if args.multi_user else store.peek(key(given))
        if manifest is None or (picture := store.thumbnail(manifest)) is None:
            raise Refusal(404, "There is no thumbnail for that key.")
        headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "private, max-age=3600"}
        return web.Response(body=picture.tobytes(), content_type="image/webp", headers=headers)

    def runs(self, given: Given) -> object:
        client, recent = digest_json(given.get("client", "")), self._runtime.runs.recent()
        own = [run for run in recent if not args.multi_user or run["client"] == client]
        shown = [_shown(run) for run in own[: number(given, "limit", KEPT, KEPT)]]
        store = self._runtime.store
        if shown and store is not None and not args.multi_user:
            found = [node["key"] for node in shown[0]["nodes"] if node["key"]]
            with contextlib.suppress(*FAILURES):  # the runs are known without the disk
                shown[0]["picture"] = gallery.last_picture(store, found)
        return {"runs": shown}

    def pin(self, given: Given) -> None:
        disk, pinned = self._runtime.require_store().disk, field(given, "pinned", bool)
        _require_any([maintenance.pin(disk, one, pinned) for one in keys(given)])

    def delete(self, given: Given) -> None:
        disk = self._runtime.require_store().disk
        _require_any([disk.remove(one) for one in keys(given)])


def _paging(given: Given) -> tuple[str, int, int]:
    search = "" if args.multi_user else given.get("search", "")
    return search, number(given, "limit", 50, _LARGEST_PAGE), number(given, "offset", 0, 10**9)


def _require_any(found: list[bool]) -> None:
    if not any(found):
        raise Refusal(404, Reason("refusal.no_entry"))


def _shown(run: Mapping[str, Any]) -> dict[str, Any]:
    """A run without what is recorded only to compare it with later ones."""
    seen = (node for node in run["nodes"] if not node.get("unseen"))
    nodes = [{n: node[n] for n in node if n not in ("parts", "inputs")} for node in seen]
    return {**{name: run.get(name) for name in ("id", "started", "workflow")}, "nodes": nodes}
