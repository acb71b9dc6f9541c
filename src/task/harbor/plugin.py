"""A Harbor plugin that runs the trials of `plan.json`, and says on stdout how each one goes.

`harbor run` has read the flags and checked the environment by the time that it calls the plugin.
Its own loop would give all trials the same key and random names, and would end them all if one
could not be created. So the plugin hands the trials to Harbor's queue itself, and then exits.
"""

from __future__ import annotations

import asyncio
import json
import os
import traceback
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

from harbor import JobPlan, TrialQueue

PLAN = json.loads(Path(__file__).with_name("plan.json").read_text())
TRIALS: list[dict[str, Any]] = PLAN["trials"]
INDEX = {trial["name"]: index for index, trial in enumerate(TRIALS)}


def say(event: str, **fields: object) -> None:
    # An agent may have printed a part of a line.
    os.write(1, f"\n{json.dumps({'metaharness': event, **fields})}\n".encode())


async def engine(*arguments: str) -> bool:
    process = await asyncio.create_subprocess_exec(
        PLAN["engine"], *arguments, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
    )
    return await process.wait() == 0


async def keep_image(context: str, checksum: str) -> None:
    """Harbor deletes a trial's image. A second build, from the cache, keeps the layers."""
    image = f"metaharness-harbor:{checksum[:16]}"
    if not await engine("image", "inspect", image):
        await engine("build", "--quiet", "--tag", image, context)


async def follow(hook: Any) -> None:  # noqa: ANN401
    index = INDEX[hook.trial_name]
    if hook.event.value == "agent-start" and TRIALS[index]["build_context"]:
        await keep_image(TRIALS[index]["build_context"], hook.result.task_checksum)
    say(hook.event.value, index=index)


async def run(queue: TrialQueue, config: Any, index: int) -> None:  # noqa: ANN401
    own = TRIALS[index]
    config.trial_name = own["name"]
    agent = {**own["agent"], "env": {**config.agent.env, **own["variables"]}}
    config.agent = config.agent.model_copy(update=agent, deep=True)
    try:
        await queue.submit(config)
    except Exception:
        say("refused", index=index, why=traceback.format_exc()[-600:])
    else:
        say("end", index=index)


class Batch:
    async def on_job_start(self, job: Any) -> None:  # noqa: ANN401
        config = job.config
        factors = [
            config.agent_timeout_multiplier or config.timeout_multiplier,
            config.agent_setup_timeout_multiplier or config.timeout_multiplier,
            config.verifier_timeout_multiplier or config.timeout_multiplier,
            config.environment_build_timeout_multiplier or config.timeout_multiplier,
        ]
        say("ready", agent_factor=factors[0], factor=max(factors))
        queue = TrialQueue(n_concurrent=config.n_concurrent_trials)
        queue.on_trial_started(follow).on_agent_started(follow).on_agent_ended(follow)
        trials = JobPlan.build_trial_configs(config, config.tasks, job_id=job.id)
        async with asyncio.TaskGroup() as group:
            for index, trial in enumerate(trials):
                group.create_task(run(queue, trial, index))
        raise SystemExit(0)

    async def on_job_end(self, job_result: object) -> None:
        """Harbor requires this method, and never gets to call it."""
