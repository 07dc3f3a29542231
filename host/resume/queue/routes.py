"""GET /encore/unfinished, POST /encore/resume and POST /encore/discard."""

import uuid
from collections.abc import Callable
from typing import Any

from comfy.cli_args import args

from ....cache_backend.reasons import Reason
from ...http.given import Given, Refusal
from ...http.routes import Handler
from .inputs import Inputs
from .job import workflow_of
from .recorder import current_user
from .unfinished import TOKEN_NAMES, Left, Unfinished


class QueueRoutes:
    def __init__(self, unfinished: Unfinished, is_ready: Callable[[], bool]) -> None:
        self._unfinished = unfinished
        self._is_ready = is_ready
        self._session = uuid.uuid4().hex  # by which a page makes its offer once for each start
        self.reads: dict[str, Handler] = {"unfinished": self._list}
        self.changes: dict[str, Handler] = {"resume": self._resume, "discard": self._discard}

    def _list(self, given: Given) -> object:
        if "id" in given:
            return self._workflow(given["id"])
        inputs = Inputs()
        jobs = [
            _describe(left, inputs.problem(left.job.files) or _lasting(left.problem))
            for left in self._chosen({})
        ]
        return {"session": self._session, "jobs": jobs}

    def _workflow(self, id: str) -> object:
        for left in self._chosen({"ids": [id]}):
            if (content := self._unfinished.content(left)) is not None:
                return {"workflow": workflow_of(content["extra_data"]), "prompt": content["prompt"]}
        raise Refusal(404, "There is no unfinished job with that id.")

    def _resume(self, given: Given) -> object:
        request = {name: given[name] for name in ("client_id", *TOKEN_NAMES) if given.get(name)}
        if not all(isinstance(value, str) for value in request.values()):
            raise ValueError("client_id and the tokens must be strings.")
        chosen = self._chosen(given)
        resumed = self._unfinished.resume(chosen, request, is_asked=True)
        return {
            "resumed": list(resumed),
            "nodes": resumed,
            "refused": [_describe(left, left.problem) for left in chosen if left.problem],
        }

    def _discard(self, given: Given) -> object:
        chosen = self._chosen(given)
        self._unfinished.discard(chosen)
        return {"discarded": [left.job.id for left in chosen]}

    def _chosen(self, given: Given) -> list[Left]:
        """A misspelt field must not be taken for the empty object, which means every job."""
        if unknown := given.keys() - {"ids", "client_id", *TOKEN_NAMES}:
            raise ValueError(f"There is no field called {min(unknown)}; send ids, or nothing.")
        ids = given.get("ids", [])
        if not isinstance(ids, list) or not all(isinstance(id, str) for id in ids):
            raise ValueError("ids must be a list of prompt ids.")
        wanted = set(ids) if "ids" in given else None
        # Without --multi-user there is one user, who also gets the jobs that were queued with it.
        user = current_user.get() if args.multi_user else None
        return self._unfinished.select(user, wanted) if self._is_ready() else []


def _lasting(problem: Reason | None) -> Reason | None:
    """A problem with a file is looked at anew each time, since the user may have put it back."""
    return None if problem is None or problem.code.startswith("resume.file_") else problem


def _describe(left: Left, problem: Reason | None) -> dict[str, Any]:
    job = left.job
    return {
        "id": job.id,
        "queued": job.queued,
        "workflow_id": job.workflow_id,
        "title": job.title,
        "was_running": left.was_running,
        "crashes": job.crashes,
        "problem": _worded(problem),
        "held": _worded(left.held),
    }


def _worded(reason: Reason | None) -> dict[str, Any] | None:
    return None if reason is None else {**reason.to_json(), "text": str(reason)}
