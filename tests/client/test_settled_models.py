"""Guards on tools whose models know more than their values: what was set, aliases, secrets."""

import itertools
import sqlite3
import uuid
from typing import Annotated, Literal

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    PrivateAttr,
    SecretStr,
    model_validator,
)

from sidecall import (
    ApprovalPending,
    Decision,
    DeferredApproval,
    InvalidArgumentsError,
    ToolDeniedError,
    tool,
)


class Patch(BaseModel):
    id: int
    name: str | None = None
    email: str | None = None
    cents: Annotated[int, Field(le=100), AfterValidator(lambda euros: euros * 100)] = 0


class Login(BaseModel):
    host: str
    password: SecretStr


class Rewrites:
    def __init__(self, edit):
        self.edit = edit

    def before_tool(self, call):
        return self.edit(call.arguments)


@pytest.fixture(params=["hook", "approver"])
def edited(request, serve):
    """`edited(function, arguments, edit)` is the result of a call that a guard has edited."""

    def call(function, arguments, edit):
        if request.param == "hook":
            return serve(function, hooks=[Rewrites(edit)]).call(function.__name__, arguments)
        executor = serve(
            tool(function, confirm=True),
            approval=lambda asked: Decision.approve(edit(asked.arguments)),
        )
        return executor.call(function.__name__, arguments)

    return call


ANN, BO = {"id": 1, "name": "Ann", "cents": 5}, {"id": 2, "email": "bo@example.com"}
ANN_IN_CENTS = ANN | {"cents": 500}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda ann, bo: [ann | {"name": "A"}, bo], [ANN_IN_CENTS | {"name": "A"}, BO]),
        (lambda ann, bo: [bo], [BO]),
        (lambda ann, bo: [bo | {"name": "B"}, ann], [BO | {"name": "B"}, ANN_IN_CENTS]),
        (lambda ann, bo: [ann, bo, {"id": 3}], [ANN_IN_CENTS, BO, {"id": 3}]),
    ],
)
def test_an_edit_of_a_list_leaves_the_other_fields_as_they_were_sent(edited, edit, expected):
    def update(patches: list[Patch]):
        return [patch.model_dump(exclude_unset=True) for patch in patches]

    sent = {"patches": [ANN, BO]}
    assert edited(update, sent, lambda shown: {"patches": edit(*shown["patches"])}) == expected


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda prod, dev: [dev, prod], ["dev dev-secret", "prod prod-secret"]),
        (lambda prod, dev: [dev], ["dev dev-secret"]),
        (lambda prod, dev: [dev, prod | {"host": "new"}], ["dev dev-secret", "new prod-secret"]),
    ],
)
def test_a_secret_moves_with_its_item(edited, edit, expected):
    def connect(logins: list[Login]):
        return [f"{each.host} {each.password.get_secret_value()}" for each in logins]

    sent = {"logins": [{"host": host, "password": f"{host}-secret"} for host in ("prod", "dev")]}
    assert edited(connect, sent, lambda shown: {"logins": edit(*shown["logins"])}) == expected


def test_a_mask_that_may_stand_for_either_of_two_secrets_is_refused(serve):
    def rotate(keys: list[SecretStr]):
        return len(keys)

    executor = serve(
        tool(rotate, confirm=True),
        approval=lambda asked: Decision.approve({"keys": asked.arguments["keys"][:1]}),
    )
    with pytest.raises(ToolDeniedError, match="still holds a mask"):
        executor.call("rotate", {"keys": ["first-secret", "second-secret"]})


def test_an_edit_may_set_a_default_by_its_other_name(edited):
    class Options(BaseModel):
        model_config = ConfigDict(populate_by_name=True)
        table: str
        dry_run: bool = Field(False, alias="dryRun")

    def purge(options: Options):
        return options.dry_run

    sent = {"options": {"table": "orders"}}
    assert edited(purge, sent, lambda shown: {"options": shown["options"] | {"dry_run": True}})


def test_a_text_that_is_parsed_is_edited_as_a_text(edited):
    def mail(to: Annotated[str, AfterValidator(lambda text: text.split(","))], extra: Json[dict]):
        return [to, extra]

    sent, edit = {"to": "a,b", "extra": "{}"}, {"to": "c", "extra": '{"n": 1}'}
    assert edited(mail, sent, lambda shown: edit) == [["c"], {"n": 1}]


def test_a_deferred_call_resumes_if_a_hook_leaves_out_a_made_default(serve):
    def refund(order: str, key: uuid.UUID = Field(default_factory=uuid.uuid4)):  # noqa: B008
        return [order, str(key)]

    upper = Rewrites(lambda shown: {"order": shown["order"].upper()})
    executor = serve(tool(refund, confirm=True), hooks=[upper], approval=DeferredApproval())
    with pytest.raises(ApprovalPending):
        executor.call("refund", {"order": "a1"})
    [request] = executor.approvals()
    executor.respond(request.id, True)
    assert executor.resume(request.id) == ["A1", request.arguments["key"]]
    assert executor.ledger()[0]["rewrittenArguments"] == request.arguments


def test_the_cache_tells_apart_what_a_model_can(serve):
    class Query(BaseModel):
        text: str
        limit: int | None = None
        _is_negated: bool = PrivateAttr(False)

        @model_validator(mode="after")
        def take_sign(self):
            self._is_negated, self.text = self.text.startswith("-"), self.text.lstrip("-")
            return self

    runs = itertools.count(1)

    def search(query: Query):
        return next(runs)

    executor = serve(tool(search, cache_ttl=60))
    queries = [{"text": "a"}, {"text": "-a"}, {"text": "a", "limit": None}, {"text": "a"}]
    assert [executor.call("search", {"query": each}) for each in queries] == [1, 2, 3, 1]


def test_each_object_that_is_called_directly_has_cached_results(serve):
    class Counter:
        count = 0

        def step(self):
            self.count += 1
            return self.count

    executor = serve()
    for counter in (Counter(), Counter()):
        step = tool(counter.step, cache_ttl=60)
        assert [executor.call(step), executor.call(step), counter.count] == [1, 1, 1]


def test_only_the_secret_member_of_a_tagged_union_is_masked(serve):
    class Plain(BaseModel):
        kind: Literal["plain"]
        value: str

    class Hidden(BaseModel):
        kind: Literal["hidden"]
        value: SecretStr

    def set_variable(variable: Annotated[Plain | Hidden, Field(discriminator="kind")]):
        pass

    executor = serve(tool(set_variable, confirm=True), approval=lambda _: True)
    for kind in ("plain", "hidden"):
        executor.call("set_variable", {"variable": {"kind": kind, "value": "DEBUG=1"}})
    with pytest.raises(InvalidArgumentsError):
        executor.call("set_variable", {"variable": {"kind": "hiden", "value": "DEBUG=1"}})
    assert [entry["arguments"]["variable"] for entry in executor.ledger()] == [
        "[secret]",
        {"kind": "hidden", "value": "[secret]"},
        {"kind": "plain", "value": "DEBUG=1"},
    ]


async def test_an_async_tools_validators_run_on_its_callers_loop(serve):
    database = sqlite3.connect(":memory:")  # it refuses any other thread
    Doubled = Annotated[
        int, AfterValidator(lambda n: database.execute("select 2 * ?", [n]).fetchone()[0])
    ]

    async def look_up(n: Doubled):
        return n

    assert await serve(tool(look_up, cache_ttl=60)).acall("look_up", {"n": 2}) == 4
    database.close()


def test_made_bytes_may_be_text_only_now_and_then(serve):
    made = iter([b"first", b"\xff", b"\xff", b"last"])

    def sign(nonce: bytes = Field(default_factory=lambda: next(made))):
        return nonce.hex()

    shown = []
    executor = serve(
        tool(sign, confirm=True), approval=lambda asked: shown.append(asked.arguments) or True
    )
    assert [executor.call("sign"), executor.call("sign")] == [b"first".hex(), b"last".hex()]
    assert shown == [{"nonce": "first"}, {}]
