"""An AG2 classic tool's part in its chat: the context variables, and handing off.

Each value crosses between the bridge and a worker. Both ends of that are in this file.
"""

from __future__ import annotations

import base64
import contextlib
import copy
import logging
from typing import Any

from sidecall._tools import introspect
from sidecall._tools.attachment import CONTEXT_VARIABLES, HANDOFF, Attachment
from sidecall._wire import codec

_log = logging.getLogger("sidecall")


def pickled(variables: Any) -> dict[str, str]:
    """The context variables, pickled for a worker. The error names one that cannot be."""
    texts = {}
    for key, value in variables.items():
        try:
            texts[key] = _dumps(value)
        except Exception as error:
            why = f"The context variable '{key}' cannot be sent to a worker: {error}"
            raise ValueError(why) from error
    return texts


def _dumps(value: Any) -> str:
    import cloudpickle

    return base64.b64encode(cloudpickle.dumps(value)).decode()


def _loads(text: str) -> Any:
    import pickle

    return pickle.loads(base64.b64decode(text))


def context_variables(attachment: Attachment) -> Any:
    """A copy, as AG2 gives: a change counts only if the tool returns it in a `ReplyResult`."""
    given = attachment.given[CONTEXT_VARIABLES]
    if attachment.is_live:
        return copy.deepcopy(given)
    from autogen.agentchat.group import ContextVariables

    return ContextVariables({key: _loads(text) for key, text in given.items()})


def take_handoff(value: Any, attachment: Attachment) -> Any:
    """Moves a `ReplyResult` or a target to the attachment, and gives its text for the model.

    Any other value is given back as it is.
    """
    is_reply = introspect.has_base(type(value), "autogen", "ReplyResult")
    if not is_reply and not introspect.has_base(type(value), "autogen", "TransitionTarget"):
        return value
    if attachment.is_live:
        attachment.returned[HANDOFF] = value
    elif is_reply:
        attachment.returned[HANDOFF] = {
            "target": value.target and _target_as_json(value.target),
            "variables": _changed_variables(value.context_variables, attachment),
        }
    else:
        attachment.returned[HANDOFF] = {"target": _target_as_json(value), "variables": {}}
    return str(value)


def _changed_variables(variables: Any, attachment: Attachment) -> dict[str, Any]:
    """The variables that the tool has changed, as JSON. The others keep their types in the host."""
    given = attachment.given.get(CONTEXT_VARIABLES, {})
    changed = {}
    for key, value in (variables or {}).items():
        with contextlib.suppress(Exception):  # it is new, or can no longer be pickled
            if _dumps(value) == _dumps(_loads(given[key])):
                continue
        try:
            changed[key] = codec.decode(codec.encode(value))
        except codec.NotJsonError as error:
            raise codec.NotJsonError(f"in the context variable '{key}', {error}") from None
        if repr(changed[key]) != repr(value):
            _log.warning("The context variable '%s' leaves its worker as JSON data.", key)
    return changed


def _target_as_json(target: Any) -> dict[str, Any]:
    name = type(target).__name__
    try:
        return {"type": name, "fields": codec.decode(codec.encode(dict(target)))}
    except codec.NotJsonError as error:
        raise codec.NotJsonError(f"a {name} cannot leave a worker, as {error}") from None


def reply_of(text: str, attachment: Attachment) -> Any:
    """What a group chat's executor needs in order to hand off: `text` in a `ReplyResult`."""
    from autogen.agentchat.group import ContextVariables, ReplyResult
    from autogen.agentchat.group.targets.transition_target import TransitionTarget

    handoff = attachment.returned[HANDOFF]
    if isinstance(handoff, ReplyResult):
        return handoff.model_copy(update={"message": text})
    if isinstance(handoff, TransitionTarget):
        return handoff if text == str(handoff) else ReplyResult(message=text, target=handoff)
    target = handoff["target"]
    if target is not None:
        cls = introspect.subclass_named(TransitionTarget, target["type"])
        if cls is None:
            raise LookupError(f"The tool ran, but this process has no target {target['type']}.")
        target = cls.model_construct(**target["fields"])
    variables = ContextVariables(handoff["variables"]) if handoff["variables"] else None
    return ReplyResult(message=text, target=target, context_variables=variables)
