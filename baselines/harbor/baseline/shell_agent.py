"""A small Harbor agent. The model's shell commands run in the task's container."""

from __future__ import annotations

import asyncio
import json
import os
import re
import urllib.request
from pathlib import Path

from harbor.agents.base import BaseAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

MOST_TURNS = 3
COMMAND_SECONDS = 30
PROMPT = Path(__file__).with_name("prompt.txt").read_text()


class ShellAgent(BaseAgent):
    @staticmethod
    def name() -> str:
        return "shell-agent"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: BaseEnvironment) -> None:
        """Nothing is installed in the container."""

    def ask(self, messages: list[dict[str, str]]) -> str:
        """Calls the frozen model. `extra_env` has the key that books calls to this trial."""
        variables = {**os.environ, **self.extra_env}
        request = urllib.request.Request(
            f"{variables['OPENAI_BASE_URL']}/chat/completions",
            json.dumps({"model": variables["METAHARNESS_MODEL"], "messages": messages}).encode(),
            {"Authorization": f"Bearer {variables['OPENAI_API_KEY']}"},
        )
        with urllib.request.urlopen(request) as response:
            return str(json.load(response)["choices"][0]["message"]["content"] or "")

    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": instruction}]
        for _ in range(MOST_TURNS):
            # Harbor runs its trials in one event loop, which a call must not block.
            reply = await asyncio.to_thread(self.ask, messages)
            block = re.search(r"```(?:bash|sh)?\n(.*?)```", reply, re.DOTALL)
            if not block:
                return
            result = await environment.exec(block[1], timeout_sec=COMMAND_SECONDS)
            seen = f"The exit status was {result.return_code}."
            messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": seen}]
