"""The replies of `/act`."""

from collections.abc import Sequence

from poise.policy.spaces import Json
from poise.service.messages import Reply, Request, json_reply
from poise.service.questions import Answer


def word_one(request: Request, answer: Answer) -> Reply:
    q_values = answer.made.q_values
    fields = {"action": answer.actions[0]}
    if answer.names:
        fields["action_name"] = answer.names[0]
    fields["q_values"] = None if q_values is None else q_values[0]
    if answer.asked.memories is not None:
        fields["memory"] = next(answer.next_memories())
    if answer.ids:
        fields["decision"] = answer.ids[0]
        fields["probability"] = answer.probability(0)
    return _reply(fields, request, answer.version, answer.unfamiliar)


def word_batch(request: Request, answer: Answer) -> Reply:
    return _reply(_columns(answer), request, answer.version, answer.unfamiliar)


def word_sides(are_rest: list[bool], request: Request, answer: Answer) -> Reply:
    """A batch in a trial, with its states in their own order again."""
    parts = [answer, answer.rest or answer]
    columns = [_columns(each) | {"versions": [each.version] * len(each.actions)} for each in parts]
    fields = {}
    for key in columns[0]:
        sources = [iter(() if each[key] is None else each[key]) for each in columns]
        fields[key] = [next(sources[is_rest], None) for is_rest in are_rest]
    unfamiliar = list(dict.fromkeys([*parts[0].unfamiliar, *parts[1].unfamiliar]))
    return _reply(fields, request, answer.version, unfamiliar)


def _columns(answer: Answer) -> Json:
    fields: Json = {"actions": answer.actions}
    if answer.names is not None:
        fields["action_names"] = answer.names
    fields["q_values"] = answer.made.q_values
    if answer.asked.memories is not None:
        fields["memories"] = list(answer.next_memories())
    if answer.ids is not None:
        fields["decisions"] = answer.ids
        fields["probabilities"] = answer.probabilities or [1.0] * len(answer.ids)
    return fields


def _reply(fields: Json, request: Request, version: str | None, unfamiliar: Sequence[str]) -> Reply:
    fields["version"] = version
    if unfamiliar:
        fields["unfamiliar"] = unfamiliar
    if request.id and request.is_message:
        fields["request_id"] = request.id
    return json_reply(fields)
