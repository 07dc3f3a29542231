"""The HTTP routes. Each runs on a thread, so that the server's loop never waits for the disk."""

import asyncio
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from aiohttp import web
from comfy.cli_args import args
from server import PromptServer

from ...cache_backend import reasons, reports
from ...cache_backend.keys import digest_json
from ...cache_backend.local import maintenance
from ...cache_backend.local.database import FAILURES
from ..runtime import Runtime
from . import overview
from .actions import JOBS, Actions

T = TypeVar("T")
Given = Mapping[str, Any]
Handler = Callable[[Given], object]

_LARGEST_BODY = 1_000_000
_LARGEST_PAGE = 200
_NO_SUCH_ENTRY = "There is no entry with that key."


class Refusal(Exception):
    def __init__(self, status: int, sentence: str) -> None:
        super().__init__(sentence)
        self.status = status


def add_routes(
    runtime: Runtime, reads: Mapping[str, Handler], changes: Mapping[str, Handler]
) -> None:
    """Serve each handler under /encore/ and its name: `reads` for GET, and `changes` for POST."""
    routes = PromptServer.instance.routes
    for name, handle in reads.items():
        routes.get(f"/encore/{name}")(_served(handle, runtime))
    for name, handle in changes.items():
        routes.post(f"/encore/{name}")(_served(handle, runtime))


def _served(handle: Handler, runtime: Runtime) -> Callable[[web.Request], Any]:
    async def serve(request: web.Request) -> web.StreamResponse:
        try:
            given = await _body(request) if request.method == "POST" else request.query
            answer = await asyncio.to_thread(handle, given)
        except Refusal as refusal:
            return web.json_response({"error": str(refusal)}, status=refusal.status)
        except ValueError as error:
            return web.json_response({"error": str(error)}, status=400)
        except FAILURES as error:
            return web.json_response({"error": f"The store cannot be used: {error}."}, status=503)
        if request.method == "POST":
            runtime.announce_change()
        return answer if isinstance(answer, web.Response) else web.json_response(answer or {})

    return serve


async def _body(request: web.Request) -> Given:
    # A foreign page cannot send this type without the browser first asking the server's leave.
    if request.content_type != "application/json":
        raise Refusal(415, "Send a JSON object, with Content-Type: application/json.")
    if not 0 < (request.content_length or 0) <= _LARGEST_BODY:
        raise Refusal(400, f"Send a JSON object of at most {_LARGEST_BODY} bytes.")
    try:
        body = await request.json()
    except (ValueError, LookupError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Refusal(400, "The body is not a JSON object.")
    return body


def _field(given: Given, name: str, kind: type[T]) -> T:
    if not isinstance(value := given.get(name), kind):
        raise ValueError(f"{name} must be {'true or false' if kind is bool else 'a string'}.")
    return value


def _key(given: Given) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}", key := _field(given, "key", str)):
        raise ValueError("key must be 32 hexadecimal digits.")
    return key


def _number(given: Given, name: str, default: int, most: int) -> int:
    text = given.get(name, str(default))
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > most:
        raise ValueError(f"{name} must be a whole number from 0 to {most}.")
    return int(text)


def _shown(run: Mapping[str, Any]) -> dict[str, Any]:
    """A run without what is recorded only to compare it with later ones."""
    seen = (node for node in run["nodes"] if not node.get("unseen"))
    nodes = [{n: node[n] for n in node if n not in ("parts", "inputs")} for node in seen]
    return {**{name: run.get(name) for name in ("id", "started", "workflow")}, "nodes": nodes}


class StoreRoutes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._actions = actions = Actions(runtime)
        self.reads: dict[str, Handler] = {
            "stats": lambda _: {**overview.stats(runtime), "job": actions.job},
            "metrics": lambda _: web.Response(text=overview.prometheus_text(runtime)),
            "entries": self._entries,
            "thumbnail": self._thumbnail,
            "runs": self._runs,
            "words": lambda _: {name: reasons.catalogue(name) for name in reasons.languages()},
            "settings": lambda _: actions.visible_settings(),
        }
        self.changes: dict[str, Handler] = {
            "pin": self._pin,
            "delete": self._delete,
            "settings": self._change_setting,
            "reset-counters": lambda _: maintenance.reset_counters(runtime.require_store().disk),
            **{name: self._job(name) for name in JOBS},
        }

    def _entries(self, given: Given) -> object:
        """The host has one cache for all its users, so with several no entry says what it is of."""
        if (order := given.get("sort", "used")) not in reports.ORDERS:
            raise ValueError(f"sort must be one of {', '.join(reports.ORDERS)}.")
        limit, offset = (
            _number(given, "limit", 50, _LARGEST_PAGE),
            _number(given, "offset", 0, 10**9),
        )
        search = "" if args.multi_user else given.get("search", "")
        store = self._runtime.require_store()
        found = reports.entries(store, search=search, order=order, limit=limit + 1, offset=offset)
        for entry in found if args.multi_user else ():
            label = entry["parts"].get("class", entry["kind"])
            entry.update(label=label, parts={}, thumbnail=False, stale=entry["stale"] and "stale")
        return {"entries": found[:limit], "more": len(found) > limit, "private": args.multi_user}

    def _thumbnail(self, given: Given) -> object:
        store = self._runtime.require_store()
        manifest = None if args.multi_user else store.peek(_key(given))
        if manifest is None or (picture := store.thumbnail(manifest)) is None:
            raise Refusal(404, "There is no thumbnail for that key.")
        headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "private, max-age=3600"}
        return web.Response(body=picture.tobytes(), content_type="image/webp", headers=headers)

    def _runs(self, given: Given) -> object:
        client = digest_json(given.get("client", ""))
        runs = [
            run
            for run in self._runtime.runs.recent()
            if not args.multi_user or run["client"] == client
        ]
        return {"runs": [_shown(run) for run in runs[: _number(given, "limit", 10, 10)]]}

    def _pin(self, given: Given) -> None:
        if not maintenance.pin(
            self._runtime.require_store().disk, _key(given), _field(given, "pinned", bool)
        ):
            raise Refusal(404, _NO_SUCH_ENTRY)

    def _delete(self, given: Given) -> None:
        if not self._runtime.require_store().disk.remove(_key(given)):
            raise Refusal(404, _NO_SUCH_ENTRY)

    def _change_setting(self, given: Given) -> object:
        text = None if given.get("value", "") is None else _field(given, "value", str)
        self._actions.change_setting(_field(given, "name", str), text)
        return self._actions.visible_settings()

    def _job(self, name: str) -> Callable[[Given], object]:
        def start(_: Given) -> object:
            if not self._actions.start_job(name):
                raise Refusal(409, "Another prune, verify or clear is still running.")
            return web.json_response(self._actions.job, status=202)

        return start
