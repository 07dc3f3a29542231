"""Patches of the host's executor. Without any one of them, the workflow cache is off."""

import functools
from typing import TYPE_CHECKING, Any

from .patch import Patch
from .schedule import Schedule

if TYPE_CHECKING:
    from ..persist.follower import Follower


def patches(follower: "Follower") -> list[Patch]:
    return [
        Patch(
            "execution:PromptExecutor.execute_async",
            ("self", "prompt", "prompt_id", "extra_data?"),
            follower.around_prompt,
            why="To know when a prompt starts and ends.",
            is_awaited=True,
        ),
        _Staging(
            "comfy_execution.graph:ExecutionList.stage_node_execution",
            ("self",),
            follower.stage,  # type: ignore[arg-type]
            why="To skip a node, or to restore what it needs. A cache provider is asked too late.",
        ),
        Patch(
            "execution:get_output_data",
            (
                *("prompt_id", "unique_id", "obj", "input_data_all"),
                *("execution_block_cb?", "pre_execute_cb?", "v3_data?"),
            ),
            follower.around_node,
            why="To watch a node while it runs, and to copy its result before another changes it.",
            is_awaited=True,
        ),
        Patch(
            "comfy_execution.graph:ExecutionList.cache_update",
            ("self", "node_id", "value"),
            follower.on_result,
            why="To see the result of a node that is async, or that expands into others.",
        ),
    ]


class _Staging(Patch):
    """The hook says whether the node that the host has picked is to run. If not, it picks again."""

    def wrap(self, original: Any) -> Any:
        @functools.wraps(original)
        async def stage(execution_list: Any, *given: Any, **named: Any) -> Any:
            while True:
                picked = await original(execution_list, *given, **named)
                if self._is_to_run(execution_list, picked):
                    return (execution_list.staged_node_id, *picked[1:])

        return stage

    def _is_to_run(self, execution_list: Any, picked: Any) -> bool:
        schedule = None
        try:
            schedule = Schedule.of(execution_list)
            id, error, _ = picked
            if error is not None or id is None:
                return True
            id = schedule.keep_turns(id)
            if is_to_run := bool(self.hook(schedule, id)):
                schedule.offer(id)
            return is_to_run
        except Exception:
            self.fail()
        if schedule is None or not schedule.skipped:
            return True
        # The nodes that were skipped so far run now after all, as their values are needed.
        id = execution_list.staged_node_id
        return id is not None and not schedule.wait_for(id, schedule.missing(id))
