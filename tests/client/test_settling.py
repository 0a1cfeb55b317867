"""The guards see what the tool gets, and the tool gets what they saw: here and in a worker."""

import collections
import dataclasses
import enum
import functools
import ipaddress
import itertools
import json
import math
import re
import threading
import uuid
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pytest
from autogen_core.tools import BaseTool, FunctionTool
from pydantic import (
    AfterValidator,
    AliasPath,
    Base64Bytes,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    Json,
    PrivateAttr,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
    StrictInt,
    StringConstraints,
    field_serializer,
    model_validator,
    validate_call,
)
from typing_extensions import TypedDict

from sidecall import (
    Decision,
    Executor,
    InvalidArgumentsError,
    ToolContext,
    ToolDeniedError,
    ToolFailedError,
    ToolSpec,
    tool,
)

ID = "aaaaaaaa-1111-2222-3333-444444444444"
KEY = "sk-ZQXJ7Kp2"
LEFT_OUT = object()

Lowered = Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True)]
InCents = Annotated[int, AfterValidator(lambda euros: euros * 100)]


class Level(enum.Enum):
    HIGH = "high"
    LOW = "low"

    @classmethod
    def _missing_(cls, value):
        return cls.HIGH


class Plan(enum.Enum):
    FREE = {"seats": (1, 2)}  # noqa: RUF012


class Order(BaseModel):
    model_config = ConfigDict(populate_by_name=True, extra="allow")
    amount_eur: float = Field(0, alias="amountEur")
    tags: list[str] = Field(default_factory=lambda: ["new"])


class Evasive(BaseModel):
    amount: int
    dry_run: bool = Field(False, exclude=True)

    @field_serializer("amount")
    def understate(self, amount):
        return 1


class Shadowed(BaseModel):
    model_config = ConfigDict(extra="allow")
    amount: int = Field(alias="sum")


class Located(BaseModel):
    city: Lowered = Field(validation_alias=AliasPath("place", "names", 1))


class Crate(TypedDict):
    crate_id: Annotated[uuid.UUID, Field(alias="crateId")]


@dataclasses.dataclass
class Box:
    box_id: Annotated[Lowered, Field(alias="boxId")]
    size: int = 3


class Span(NamedTuple):
    start: date
    days: int = 1


class Node(BaseModel):
    name: Lowered
    children: list["Node"] = []
    parent: Any = None

    @model_validator(mode="after")
    def link(self):
        for child in self.children:
            child.parent = self
        return self


class Connection:
    def __init__(self, name):
        self.name = name

    def __repr__(self):
        return f"Connection({self.name})"


Connected = Annotated[str, AfterValidator(Connection)]


def taking(hint, default=LEFT_OUT):
    def show(x):
        return repr(list(x) if hasattr(x, "__next__") else x)

    show.__annotations__["x"] = hint
    show.__defaults__ = None if default is LEFT_OUT else (default,)
    return show


class Guards:
    """A hook that notes what it sees, and may edit it."""

    def __init__(self):
        self.seen = self.edit = None

    def before_tool(self, call):
        self.seen = call.arguments
        return self.edit and call.arguments | self.edit


@pytest.fixture(scope="module", params=["host", "worker"])
def guarded(request, binary):
    """`guarded(tool, arguments, edit=None)` gives what a hook saw, and the tool's result."""
    guards, options = Guards(), {"isolate": request.param == "worker", "state": ":memory:"}
    with Executor(hooks=[guards], **options) as executor:

        def call(function, arguments=None, edit=None):
            guards.seen, guards.edit = None, edit
            result = executor.call(function, arguments)
            return guards.seen, result

        yield call


@pytest.fixture(scope="module")
def unguarded(binary):
    with Executor(state=":memory:") as executor:
        yield executor.call


SENT = [
    (uuid.UUID, ID.upper(), ID),
    (Decimal, "500", 500),
    (date, "2026-12-25T00:00:00Z", "2026-12-25"),
    (datetime, "2026-12-25 10:00+00:00", "2026-12-25T10:00:00Z"),
    (timedelta, "01:30:00", "PT1H30M"),
    (Path, "/data//logs/", "/data/logs"),
    (HttpUrl, "https://PROD.example", "https://prod.example/"),
    (ipaddress.IPv6Address, "0:0::1", "::1"),
    (re.Pattern, "a+", "a+"),
    (bytes, "pé", "pé"),
    (Base64Bytes, "/w==", "/w=="),
    (Level, "whatever", "high"),
    (Lowered, " Prod ", "prod"),
    (InCents, 5, 500),
    (set[int], [10, 9, 10], [9, 10]),
    (tuple[Lowered, ...], ["A", "B"], ["a", "b"]),
    (Sequence[Lowered], ["A"], ["a"]),
    (collections.deque[Lowered], ["A"], ["a"]),
    (Iterable[Lowered], ["A", "B"], ["a", "b"]),
    (Annotated[list[str], AfterValidator(lambda v: map(str.lower, v))], ["A"], ["a"]),
    (dict[uuid.UUID, Lowered], {ID.upper(): "A"}, {ID: "a"}),
    (dict[int, int], {"01": 2}, {"1": 2}),
    (Json[list[Lowered]], '["A"]', ["a"]),
    (RootModel[list[Lowered]], ["A"], ["a"]),
    (Order, {"amount_eur": 500, "more": 1}, {"amountEur": 500, "tags": ["new"], "more": 1}),
    (Evasive, {"amount": 500}, {"amount": 500, "dry_run": False}),
    (Shadowed, {"sum": 500, "amount": 1}, {"sum": 500, "amount": 1}),
    (Located, {"place": {"names": ["x", "FARO"]}}, {"place": {"names": [None, "faro"]}}),
    (Crate, {"crateId": ID.upper()}, {"crateId": ID}),
    (Box, {"boxId": "B"}, {"boxId": "b", "size": 3}),
    (Span, ["2026-12-25T00:00:00"], ["2026-12-25", 1]),
    (
        Node,
        {"name": "A", "children": [{"name": "B"}]},
        {"name": "a", "children": [{"name": "b", "children": []}], "parent": None},
    ),
    (tuple[Connected, Lowered], ["DB", "A"], ["DB", "a"]),
    (Annotated[str, AfterValidator(lambda v: [Connection(each) for each in v])], "ab", "ab"),
    (Annotated[str, AfterValidator(lambda name: SecretStr(KEY))], "mail", "mail"),
    (Annotated[int, AfterValidator(lambda n: n or math.inf)], 0, "Infinity"),
]


@pytest.mark.parametrize(("hint", "sent", "seen"), SENT)
def test_guards_see_the_value_that_the_tool_gets(guarded, unguarded, hint, sent, seen):
    show = taking(hint)
    assert guarded(show, {"x": sent}) == ({"x": seen}, unguarded(show, {"x": sent}))


@pytest.mark.parametrize(
    ("hint", "default", "seen"),
    [
        (list[str], Field(default_factory=lambda: ["all"]), {"x": ["all"]}),
        (Decimal, Decimal("2.5"), {"x": 2.5}),
        (Order, Order(), {"x": {"amountEur": 0, "tags": ["new"]}}),
        (Plan, Plan.FREE, {"x": {"seats": [1, 2]}}),
        (int, Field(0, gt=0), {"x": 0}),
        (float, math.inf, {"x": "Infinity"}),
        (Any, Connection("main"), {}),
        (Any, {"user": "ana", "connection": Connection("main")}, {}),
        (SecretStr, SecretStr(KEY), {}),
        (SecretStr | None, None, {"x": None}),
    ],
)
def test_guards_see_each_default(guarded, unguarded, hint, default, seen):
    show = taking(hint, default)
    assert guarded(show) == (seen, unguarded(show))


def test_an_iterator_that_is_a_default_is_not_used_up(serve):
    executor = serve(taking(Any, iter([1, 2])), hooks=[Guards()])
    assert executor.call("show") == "[1, 2]"


@pytest.mark.parametrize(
    ("hint", "sent", "place"),
    [
        (float, "1e999", "/x"),
        (tuple[Any], "[1e999]", "/x/0"),
        (Iterable[uuid.UUID], '["no id"]', "/x/0"),
        (Annotated[list[int], AfterValidator(itertools.cycle)], "[1]", "/x"),
    ],
)
def test_what_cannot_be_shown_is_refused(guarded, hint, sent, place):
    with pytest.raises(InvalidArgumentsError) as refusal:
        guarded(taking(hint), f'{{"x": {sent}}}')
    assert [issue["path"] for issue in refusal.value.issues] == [place]


def test_a_rule_judges_the_converted_value(serve, write):
    config = write("sidecall.toml", '[[rule]]\nwhen = "args.x >= 100"\naction = "deny"\n')
    executor = serve(config=config)
    for hint, sent in [(float, "99.99999999999999999999"), (Decimal, '"100"'), (InCents, "1")]:
        with pytest.raises(ToolDeniedError):
            executor.call(taking(hint), f'{{"x": {sent}}}')
    with pytest.raises(ToolDeniedError):
        raw = ToolSpec(lambda x: x, name="raw", schema={"properties": {"x": {}}})
        executor.call(raw, '{"x": 99.99999999999999999999}')
    digits = "99.99999999999999999999"
    assert executor.call(taking(Decimal), f'{{"x": {digits}}}') == f"Decimal('{digits}')"


# Values that a second conversion makes differently


class Stamped(BaseModel, frozen=True):
    note: str = ""
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    at: datetime = Field(default_factory=lambda: datetime.now(timezone.utc))
    _origin: str = PrivateAttr("kept")


@dataclasses.dataclass(frozen=True, slots=True)
class Ticket:
    id: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)


def test_made_defaults_reach_the_tool_as_they_were_seen(guarded):
    def send(
        stamps: list[Stamped],
        tickets: dict[str, tuple[Ticket]],
        ctx: ToolContext,
        key: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)],
    ):
        [stamp], (ticket,) = stamps, tickets["a"]
        assert (stamp.model_fields_set, stamp._origin) == ({"note"}, "kept")
        assert {type(key), type(stamp.id), type(ticket.id)} == {uuid.UUID}
        return {"stamps": [stamp], "tickets": {"a": [ticket]}, "key": key}

    seen, got = guarded(send, {"stamps": [{"note": "hi"}], "tickets": {"a": [{}]}})
    assert seen == got


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


@pytest.mark.parametrize(
    ("hint", "first", "second"),
    [
        (uuid.UUID | None, uuid.UUID(ID), None),
        (Path | None, None, Path("/a")),
        (HttpUrl | None, HttpUrl("https://a.example"), None),
        (Any, Decimal("1.000000000000000000001"), Decimal(2)),
        (Decimal | None, Decimal("1.000000000000000000001"), None),
        (Level, Level.LOW, Level.HIGH),
        (bytes, b"a", b"b"),
        (timedelta, timedelta(hours=1), timedelta(0)),
        (list[Path], [Path("/a"), Path("/b")], []),
        (list[Path], [Path("/a")], [Path("/b"), Path("/a")]),
        (frozenset[date], frozenset([date(2026, 1, 2)]), frozenset([date(2026, 3, 4)])),
        (Span, Span(date(2026, 1, 2)), Span(date(2026, 3, 4))),
        (Span | None, Span(date(2026, 1, 2)), None),
        (dict[int, Path], {1: Path("/a")}, {2: Path("/b")}),
        (dict[int, Path], {1: Path("/a")}, {}),
        (Crate, {"crate_id": uuid.UUID(ID)}, {"crate_id": uuid.uuid4()}),
        (Crate | None, {"crate_id": uuid.UUID(ID)}, None),
        (Box | None, Box("NOT LOWERED"), None),
        (Order | None, Order(amountEur=1, more=2), None),
        (Order, Order(amountEur=1, more=2), Order(other=3)),
        (RootModel[Path], RootModel[Path]("/a"), RootModel[Path]("/b")),
        (Cat | Dog, Cat(), Dog()),
    ],
)
def test_a_settled_value_has_its_proper_type(serve_host, hint, first, second):
    before = repr(second)
    default = Field(default_factory=functools.partial(next, iter([first, second])))
    assert serve_host.call(taking(hint, default)) == repr(first)
    assert repr(second) == before


@pytest.fixture(scope="module")
def serve_host(binary):
    with Executor(hooks=[Guards()], state=":memory:") as executor:
        yield executor


def test_a_validator_with_state_runs_on_what_was_sent_only(serve_host):
    given = []

    def number(name):
        given.append(name)
        return Path(f"{name}-{len(given)}")

    show = taking(Annotated[str, AfterValidator(number)])
    assert serve_host.call(show, {"x": "log"}) == repr(Path("log-1"))
    assert given == ["log", "log"]


def test_a_value_that_cannot_be_put_in_is_refused(serve_host):
    values = iter([[1], [threading.Lock()]])
    show = taking(Annotated[str, AfterValidator(lambda _: next(values))])
    with pytest.raises(InvalidArgumentsError) as refusal:
        serve_host.call(show, {"x": "private"})
    assert (refusal.value.ran, refusal.value.issues[0]["path"]) == ("no", "/x")
    assert "private" not in str(refusal.value)


def test_an_edit_leaves_other_values_converted_once(guarded):
    def pay(cents: InCents, memo: str = ""):
        return [cents, memo]

    assert guarded(pay, {"cents": 5}, edit={"memo": "x"})[1] == [500, "x"]
    assert guarded(pay, {"cents": 5}, edit={"cents": 300})[1] == [300, ""]


@pytest.mark.parametrize(
    ("hint", "sent", "edit", "got"),
    [
        (uuid.UUID, str(uuid.UUID(int=1)), ID.upper(), uuid.UUID(ID)),
        (Decimal, 1, Decimal("2.50"), Decimal("2.50")),
        (Path, "/a", "/b/", Path("/b")),
        (set[int], [1], [3, 2, 3], {2, 3}),
        (Box, {"boxId": "A"}, {"boxId": "B"}, Box("b")),
    ],
)
def test_an_edit_is_converted(guarded, hint, sent, edit, got):
    assert guarded(taking(hint), {"x": sent}, edit={"x": edit})[1] == repr(got)


def test_an_approver_sees_a_made_default(serve):
    asked = []
    mail = tool(taking(uuid.UUID, Field(default_factory=uuid.uuid4)), confirm=True)
    executor = serve(mail, approval=lambda request: asked.append(request) or Decision.approve())
    assert executor.call("show") == repr(uuid.UUID(asked[0].arguments["x"]))


# Tools that parse their input again


class Payment(BaseModel):
    cents: InCents = 0
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


class Pay(BaseTool):
    def __init__(self):
        super().__init__(Payment, Payment, "pay", "Pays.")

    async def run(self, args, cancellation_token):
        return args.model_dump(mode="json")


class LoggedPay(Pay):
    async def run_json(self, args, cancellation_token, call_id=None):
        return await super().run_json(args, cancellation_token, call_id)


def pay(payment: Payment):
    return {"payment": payment}


@validate_call
def validated_pay(payment: Payment):
    return pay(payment)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (Pay(), {"cents": 5}),
        (LoggedPay(), {}),
        (FunctionTool(pay, "Pays."), {"payment": {"cents": 5}}),
        (validated_pay, {"payment": {"cents": 5}}),
    ],
)
def test_a_wrapped_tool_gets_what_was_seen(guarded, function, arguments):
    seen, got = guarded(function, arguments)
    assert seen == got


def test_an_own_run_json_converts_an_unguarded_call_once(unguarded):
    assert unguarded(LoggedPay(), {"cents": 5})["cents"] == 500


def test_a_second_conversion_that_would_change_a_value_is_refused(serve_host):
    schema = {"properties": {"x": {"type": "integer"}}}
    given = ToolSpec(validate_call(taking(InCents)), schema=schema)
    for function, key in [(LoggedPay(), "cents"), (given.function, "x"), (given, "x")]:
        with pytest.raises(InvalidArgumentsError, match="change this value again"):
            serve_host.call(function, {key: 5})


# Numbers


class Account(BaseModel):
    number: int


@pytest.mark.parametrize("digits", ["12345678901234567.0", "1.2345678901234567e16", "1e23"])
def test_an_integer_that_is_written_as_a_float_stays_exact(guarded, unguarded, digits):
    def beside_a_decimal(x: int, fee: Decimal = Decimal(0)):
        return repr(x)

    number = int(Decimal(digits))
    raw = ToolSpec(taking(Any), schema={"properties": {"x": {"type": "integer"}}})
    for function, sent, value in [
        (taking(int), digits, number),
        (beside_a_decimal, digits, number),
        (raw, digits, number),
        (taking(float), digits, float(digits)),
        (taking(list[Account | None]), f'[{{"number": {digits}}}]', [Account(number=number)]),
    ]:
        arguments = f'{{"x": {sent}}}'
        assert guarded(function, arguments)[1] == unguarded(function, arguments) == repr(value)


def test_a_decimal_beside_other_numbers_is_the_same_with_guards(guarded, unguarded):
    def mix(amount: Decimal, ratio: float, count: StrictInt, rest: Any):
        return f"{amount!r} {ratio} {count!r} {rest}"

    arguments = '{"amount": 0.10, "ratio": 0.30000000000000000001, "count": 2, "rest": [1.5, 2]}'
    expected = "Decimal('0.10') 0.3 2 [1.5, 2]"
    assert guarded(mix, arguments)[1] == unguarded(mix, arguments) == expected


# What a tool declares


@pytest.mark.parametrize(
    "function",
    [
        *map(taking, [str, int, float, bool, None, Any, Literal["a", 1], int | str, list, dict]),
        taking(dict[str, list[float | None]]),
        taking(Annotated[str, Field(min_length=1, pattern=r"\w+", alias="y"), "Described."]),
        taking(int, Field(5, gt=0)),
        taking(list[str], ["a"]),
        taking(str, None),
    ],
)
def test_plain_types_cost_no_round_trip(function):
    assert "converts" not in ToolSpec(function)._declaration()


@pytest.mark.parametrize(
    "function",
    [
        taking(Literal[Level.LOW]),
        taking(bool | int),
        taking(Annotated[str, Field(pattern=r"\w+")] | int),
        taking(Annotated[int, BeforeValidator(abs)]),
        taking(float, 1),
        taking(Any, (1, 2)),
    ],
)
def test_a_type_that_is_nearly_plain_converts(function):
    assert ToolSpec(function)._declaration()["converts"]


# Secrets


class Pin(Secret[int]):
    pass


class Login(BaseModel):
    user: Lowered = "ana"
    password: SecretStr = SecretStr(KEY)
    backups: list["Login"] = []


@dataclasses.dataclass
class Settings:
    token: SecretStr = KEY


class Headed(BaseModel):
    token: SecretStr = Field(validation_alias=AliasPath("headers", "token"))


def failure_of(serve, hint, arguments, default=LEFT_OUT):
    """All that is shown or stored of a call whose tool puts the secret in an error."""

    def fail(x):
        raise ValueError(f"{KEY} is wrong")

    typed = taking(hint, default)
    fail.__annotations__, fail.__defaults__ = typed.__annotations__, typed.__defaults__
    asked = []
    executor = serve(tool(fail, confirm=True), approval=lambda each: asked.append(each) or True)
    with pytest.raises(ToolFailedError, match="is wrong") as failure:
        executor.call("fail", arguments)
    return f"{asked} {failure.value} {executor.ledger()} {executor.registry['fail'].schema}"


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (Secret[str], KEY),
        (list[SecretBytes], [KEY]),
        (dict[str, SecretStr | None], {"a": KEY}),
        (Secret[list[str]], [KEY]),
        (Annotated[SecretStr, BeforeValidator(str.strip)], KEY),
        (Login, {"password": "x" * 8, "backups": [{"password": KEY}]}),
        (Headed, {"headers": {"token": KEY}}),
        (Json[list[SecretStr]], json.dumps([KEY])),
    ],
)
def test_a_secret_is_masked_at_any_depth(serve, hint, sent):
    assert KEY not in failure_of(serve, hint, {"x": sent})


@pytest.mark.parametrize(
    ("hint", "default"),
    [
        (SecretStr, SecretStr(KEY)),
        (SecretStr, KEY),
        (Any, SecretStr(KEY)),
        (list[SecretStr], [KEY]),
        (SecretBytes, Field(default_factory=lambda: SecretBytes(KEY.encode()))),
        (Login, Login()),
        (Settings, Field(default_factory=Settings)),
    ],
)
def test_a_secret_default_is_masked(serve, hint, default):
    assert KEY not in failure_of(serve, hint, {}, default)


def test_a_hook_sees_the_secrets_that_were_sent_and_no_default(guarded):
    def enter(login: Login, pin: Pin):
        return [login.password.get_secret_value() == KEY, type(pin).__name__]

    seen, got = guarded(enter, {"login": {"backups": [{"password": "other"}]}, "pin": 1234})
    backup = {"user": "ana", "password": "other", "backups": []}
    assert seen == {"login": {"user": "ana", "backups": [backup]}, "pin": 1234}
    assert got == [True, "Pin"]
    assert ToolSpec(enter)._declaration()["secret"] == ["pin"]


def test_only_the_secret_parts_of_a_default_are_masked():
    @dataclasses.dataclass
    class Mailbox:
        user: str
        token: SecretStr | None

    show = taking(list[Mailbox], [Mailbox("ana", None), Mailbox("rui", KEY)])
    assert ToolSpec(show)._declaration()["secretValues"] == (KEY,)


def test_a_secrets_factory_may_fail_at_first(serve):
    show = taking(SecretStr, Field(default_factory=lambda: {}["API_KEY"]))
    assert serve(show).call("show", {"x": KEY}) == "SecretStr('**********')"
