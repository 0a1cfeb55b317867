"""What the runner asks of either AutoGen: roles in, one conversation for each task out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from sidecall._errors import SidecallError
from sidecall._pausing.recording import Recording
from sidecall.integrations._bridge import BridgedTool

#: Rounds of tool calls in one task. After the last, the model is asked once more, without tools.
MAX_ROUNDS = 20
#: Sent after the last round. Just taking the tools away makes a small model write calls as text.
LAST_TURN = "No more tools can be called. Using the results above, write your answer in words."
_DEFAULT_MODEL = "gpt-4o-mini"

#: A message as OpenAI's chat API has it, whichever AutoGen made it.
Message = dict[str, Any]


class SetupError(SidecallError):
    """Something that a run needs is missing."""

    kind = "setup"


class ModelError(SidecallError):
    """The model could not be reached, refused, or gave no answer."""

    kind = "model_failed"


@dataclass(frozen=True)
class Model:
    """Where a role's requests go."""

    name: str
    base_url: str
    api_key: str = field(repr=False)

    @classmethod
    def choose(cls, llm: str | Mapping[str, str] | None, in_file: str | None) -> Model:
        given = {"model": llm} if isinstance(llm, str) else dict(llm or {})
        if unknown := given.keys() - {"model", "base_url", "api_key"}:
            raise SetupError(f"`llm` takes model, base_url and api_key, but not {min(unknown)}.")
        env = os.environ.get
        api_key = given.get("api_key") or env("OPENAI_API_KEY")
        if not api_key:
            raise SetupError(
                "OPENAI_API_KEY is not set. Set it to your key, or to anything for a local server."
            )
        in_environment = env("OPENAI_MODEL_NAME") or env("MODEL_NAME")
        name = given.get("model") or in_file or in_environment or _DEFAULT_MODEL
        url = given.get("base_url") or env("OPENAI_BASE_URL") or env("OPENAI_API_BASE")
        return cls(name.removeprefix("openai/"), url or "https://api.openai.com/v1", api_key)

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Turn the OpenAI client's exceptions into one line."""
        import openai

        url = re.sub(r"(?<=//)[^/]*@|\?.*", "", self.base_url)  # a proxy's URL may hold its key
        where = f"the model {self.name} at {url}"
        try:
            yield
        except openai.APIStatusError as error:
            body = error.body if isinstance(error.body, Mapping) else {}
            why = " ".join(str(body.get("message") or error.message).split())[:300]
            raise ModelError(f"HTTP {error.status_code} from {where}: {why}") from error
        except (openai.APIConnectionError, TimeoutError) as error:
            why = str(error.__cause__ or "") or str(error)
            raise ModelError(f"Cannot reach {where} ({why}). Check OPENAI_BASE_URL.") from error
        except Exception as error:
            why = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            raise ModelError(f"AutoGen could not use the reply of {where} ({why}).") from error


@dataclass(frozen=True)
class Role:
    """One agent of the plan, ready to be built."""

    name: str
    system_message: str
    model: Model
    tools: Sequence[BridgedTool]


@dataclass(frozen=True)
class TaskRecord:
    """Where one task's steps are kept, in a run that can pause."""

    recording: Recording
    place: str


class Team(Protocol):
    #: Which AutoGen it runs on. Its digest is stored in `Paused`, so it must not change.
    version: str

    async def perform(self, role: Role, prompt: str, record: TaskRecord | None) -> list[Message]:
        """Hold one conversation. Its last message is the assistant's answer.

        With `record`, its steps are recorded, and a call that waits raises `Halted`.
        """

    async def close(self) -> None: ...
