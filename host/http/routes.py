"""The HTTP routes. Each runs on a thread, so that the server's loop never waits for the disk."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from aiohttp import web
from server import PromptServer

from ...cache_backend import reasons
from ...cache_backend.local import maintenance
from ...cache_backend.local.database import FAILURES
from ...cache_backend.reasons import Reason
from ...cache_backend.settings import BadValue
from ..runtime import Runtime
from . import examples, overview
from .actions import Actions
from .forecast import forecast
from .given import Given, Handler, Refusal, field
from .results import Results

__all__ = ["Given", "Handler", "Refusal", "StoreRoutes", "add_routes"]

_LARGEST_BODY = 1_000_000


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
            return _refuse(refusal.status, refusal, refusal.reason)
        except BadValue as error:  # the dialog shows the cause under its own label for the setting
            return _refuse(400, error, error.problem.reason)
        except (ValueError, OverflowError) as error:
            return _refuse(400, error, getattr(error, "reason", None))
        except FAILURES as error:
            return _refuse(503, reason := overview.unusable(error), reason)
        if request.method == "POST":
            runtime.announce_change()
        return answer if isinstance(answer, web.Response) else web.json_response(answer or {})

    return serve


def _refuse(status: int, sentence: object, reason: object) -> web.Response:
    """A script reads the sentence. The page words the reason in its user's language."""
    coded = {"reason": reason.to_json()} if isinstance(reason, Reason) else {}
    return web.json_response({"error": str(sentence), **coded}, status=status)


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


class StoreRoutes:
    def __init__(self, runtime: Runtime) -> None:
        self._actions = actions = Actions(runtime)
        results = Results(runtime)
        self.reads: dict[str, Handler] = {
            "stats": lambda _: {**overview.stats(runtime), "job": actions.job},
            "metrics": lambda _: web.Response(text=overview.prometheus_text(runtime)),
            "entries": results.entries,
            "gallery": results.gallery,
            "thumbnail": results.thumbnail,
            "runs": results.runs,
            "settings": lambda _: actions.visible_settings(),
            "words": lambda _: {name: reasons.catalogue(name) for name in reasons.languages()},
            "forecast": forecast,
            "example": examples.first_workflow,
        }
        self.changes: dict[str, Handler] = {
            "pin": results.pin,
            "delete": results.delete,
            "settings": self._change_setting,
            "reset-counters": lambda _: maintenance.reset_counters(runtime.require_store().disk),
            "example-photo": examples.provide_photo,
            **{name: self._job(name) for name in ("prune", "verify", "clear")},
        }

    def _change_setting(self, given: Given) -> object:
        text = None if given.get("value", "") is None else field(given, "value", str)
        self._actions.change_setting(field(given, "name", str), text)
        return self._actions.visible_settings()

    def _job(self, name: str) -> Handler:
        def start(_: Given) -> object:
            if not self._actions.start_job(name):
                raise Refusal(409, Reason("refusal.busy"))
            return web.json_response(self._actions.job, status=202)

        return start
