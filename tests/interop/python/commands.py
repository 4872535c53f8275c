"""The line protocol through which a test steers a client; README.md beside this folder has it."""

import json
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import anyio
import anyio.to_thread
from pydantic import BaseModel


@dataclass
class Command:
    method: str
    params: dict[str, Any] = field(default_factory=dict)
    cancel: bool = False
    answer: dict[str, Any] | None = None


class User:
    """Answers forms as the command in hand says, and keeps their messages."""

    def __init__(self) -> None:
        self.forms: list[str] = []
        self._answer: dict[str, Any] | None = None

    def expect(self, command: Command) -> None:
        self.forms, self._answer = [], command.answer

    def answer(self, message: str) -> dict[str, Any]:
        self.forms.append(message)
        return self._answer or {"action": "accept", "content": {"answer": f"user heard {message}"}}


user = User()
has_elicitation = "--no-elicitation" not in sys.argv


class Progress:
    """Keeps what one call reports, and cancels `scope` at the first report if told to."""

    def __init__(self, command: Command) -> None:
        self.seen: list[float] = []
        self.scope = anyio.CancelScope()
        self._cancel = command.cancel

    async def __call__(self, progress: float, total: float | None, message: str | None) -> None:
        self.seen.append(progress)
        if self._cancel:
            self.scope.cancel()


async def commands() -> AsyncIterator[Command]:
    while line := await anyio.to_thread.run_sync(sys.stdin.buffer.readline, abandon_on_cancel=True):
        command = Command(**json.loads(line))
        user.expect(command)
        yield command


def report(**fields: object) -> None:
    print(json.dumps(fields, default=_as_on_the_wire), flush=True)


def _as_on_the_wire(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
