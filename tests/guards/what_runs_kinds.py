"""The property test's oracle: what each kind of type makes of a value, written without pydantic.

Every kind has these methods:

- `draw(rng)` gives a value that a model might send.
- `convert(sent)` gives the form of what the tool should get for it.
- `draw_edit(rng, shown)` gives a path into a form, and what to write there.
- `edit(shown, written)` gives the form of what the tool should get after an edit.
- `read(report)` gives the form of what a Python tool says it got, if that has the right class.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from what_runs_forms import ABSENT, Fresh, Hidden, Unordered, agrees, is_number, mapped

SECRET_PREFIX = "hunter2-"
SECRET_DEFAULT = SECRET_PREFIX + "default"


@dataclass
class Default:
    source: str
    form: Callable[[], Any]
    is_factory: bool = False


class Kind:
    default = None
    #: Whether the manual lists it among the plain types, whose calls need no settling.
    is_plain = False
    parts = ()

    def draw_edit(self, rng, shown):
        return (), self.draw(rng)

    def walk(self):
        yield self
        for part in self.parts:
            yield from part.walk()

    def read(self, report):
        assert report[0] in self.classes, f"the tool got {report} for {self.annotation}"
        return self.read_content(*report)


@dataclass
class Leaf(Kind):
    name: str
    annotation: str
    classes: tuple[str, ...]
    samples: list
    convert: Callable[[Any], Any] = lambda sent: sent
    default: Default | None = None
    is_plain: bool = False
    schema: dict | None = None

    def draw(self, rng):
        return rng.choice(self.samples)

    def edit(self, shown, written):
        if isinstance(written, Fresh):
            return written
        if not isinstance(shown, Fresh) and agrees(shown, written):
            return shown
        once = self.convert(written)
        return once if agrees(self.convert(once), once) else written

    def read_content(self, name, content):
        if name in ("list", "dict"):
            parts = content.items() if name == "dict" else enumerate(content)
            read = {key: self.read_content(*each) for key, each in parts}
            return read if name == "dict" else list(read.values())
        if name == "SecretStr":
            text = bytes.fromhex(content).decode()
            return ABSENT if text == SECRET_DEFAULT else Hidden(text)
        if name in ("bool", "NoneType"):
            return {"True": True, "False": False, "None": None}[content]
        return Decimal(content) if name in ("int", "float", "Decimal") else content


class ListOf(Kind):
    def __init__(self, item, name="list"):
        self.name, self.item, self.parts, self.classes = name, item, [item], (name,)
        self.is_plain = item.is_plain and name == "list"
        self.annotation = f"{name}[{item.annotation}{', ...' if name == 'tuple' else ''}]"
        self.default = Default(f"{name}()", list)

    @property
    def schema(self):
        return {"type": "array", "items": self.item.schema}

    def draw(self, rng):
        return [self.item.draw(rng) for _ in range(rng.choice([0, 1, 2, 2, 3]))]

    def convert(self, sent):
        return [self.item.convert(each) for each in sent]

    def draw_edit(self, rng, shown):
        index, chance = rng.randrange(len(shown) + 1), rng.random()
        if chance < 0.2:
            return (), self.draw(rng)
        if index == len(shown):
            return (index,), self.item.draw(rng)
        if chance < 0.35:
            return (index,), ABSENT
        path, written = self.item.draw_edit(rng, shown[index])
        return (index, *path), written

    def edit(self, shown, written):
        if not isinstance(shown, list) or len(shown) != len(written):
            shown = [ABSENT] * len(written)
        return list(map(self.item.edit, shown, written))

    def read_content(self, _, content):
        return [self.item.read(each) for each in content]


class SetOf(ListOf):
    def __init__(self, item):
        super().__init__(item, "set")

    def draw(self, rng):
        """The schema wants the items to differ, and 1 and 1.0 do not."""
        return list(dict.fromkeys(super().draw(rng)))

    def convert(self, sent):
        return Unordered(dict.fromkeys(super().convert(sent)))

    def draw_edit(self, rng, shown):
        written = sorted(shown) or [ABSENT]
        written[rng.randrange(len(written))] = self.item.draw(rng)
        return (), list(dict.fromkeys(written))

    def edit(self, shown, written):
        kept = shown if isinstance(shown, list) else []
        items = (each if each in kept else self.item.edit(ABSENT, each) for each in written)
        return Unordered(dict.fromkeys(items))


class DictOf(Kind):
    name, classes = "dict", ("dict",)
    default = Default("dict()", dict)

    def __init__(self, key, value):
        self.key, self.value, self.parts = key, value, [value]
        self.is_plain = key.is_plain and value.is_plain
        self.annotation = f"dict[{key.annotation}, {value.annotation}]"

    def draw(self, rng):
        keys = rng.sample(["north", "South", "EAST"], rng.randrange(3))
        return {key: self.value.draw(rng) for key in keys}

    def convert(self, sent):
        return {self.key.convert(key): self.value.convert(each) for key, each in sent.items()}

    def draw_edit(self, rng, shown):
        if not shown or rng.random() < 0.3:
            return (f"West{len(shown)}",), self.value.draw(rng)
        key = rng.choice(sorted(shown))
        path, written = self.value.draw_edit(rng, shown[key])
        return (key, *path), ABSENT if not path and rng.random() < 0.3 else written

    def edit(self, shown, written):
        shown = shown if isinstance(shown, dict) else {}
        return {
            self.key.convert(key): self.value.edit(shown.get(key, ABSENT), each)
            for key, each in written.items()
        }

    def read_content(self, _, content):
        return {key: self.value.read(each) for key, each in content.items()}


def json_type(form):
    if isinstance(form, str | Fresh):
        return str
    return Decimal if is_number(form) else list if isinstance(form, list) else type(form)


class Union(Kind):
    name = "union"

    def __init__(self, members):
        """`members` has one kind for each JSON type, so a value says which one it is of."""
        self.members, self.parts = members, list(members.values())
        self.is_plain = all(part.is_plain for part in self.parts)
        self.annotation = f"Union[{', '.join(part.annotation for part in self.parts)}]"
        self.classes = tuple(name for part in self.parts for name in part.classes)
        self.default = self.parts[-1].default

    def draw(self, rng):
        return rng.choice(self.parts).draw(rng)

    def convert(self, sent):
        return self.members[json_type(sent)].convert(sent)

    def draw_edit(self, rng, shown):
        if rng.random() < 0.5:
            return (), self.draw(rng)
        return self.members[json_type(shown)].draw_edit(rng, shown)

    def edit(self, shown, written):
        return self.members[json_type(written)].edit(shown, written)

    def read_content(self, name, content):
        return next(part for part in self.parts if name in part.classes).read([name, content])


@dataclass
class Member:
    """A field, or a parameter."""

    attribute: str
    kind: Kind
    #: The names under which it may be sent. Guards know it by the first.
    names: list[str]
    default: Default | None = None
    fixed: Any = field(default_factory=lambda: ABSENT)


class Record(Kind):
    """A model, a dataclass, a `TypedDict`, a JSON Schema's object, or a tool's parameters."""

    def __init__(self, name, annotation, members):
        self.name, self.annotation = name, annotation
        self.members = {member.names[0]: member for member in members}
        self.parts = [member.kind for member in members]
        self.classes = (annotation if name in ("model", "dataclass") else "dict",)
        #: False where nobody puts a schema's defaults in.
        self.fills_defaults = True
        if name in ("model", "dataclass") and all(member.default for member in members):
            self.default = Default(f"{annotation}()", lambda: self.convert({}), is_factory=True)

    @property
    def schema(self):
        properties = {
            name: member.kind.schema
            | ({"default": member.default.form()} if member.default else {})
            for name, member in self.members.items()
        }
        required = [name for name, member in self.members.items() if not member.default]
        return {"type": "object", "properties": properties, "required": required}

    def draw(self, rng):
        return {
            rng.choice(member.names): member.kind.draw(rng)
            for member in self.members.values()
            if member.fixed is ABSENT and (not member.default or rng.random() < 0.5)
        }

    def convert(self, sent):
        return self._each(sent, lambda _, member, value: member.kind.convert(value))

    def draw_edit(self, rng, shown):
        name = rng.choice([name for name, each in self.members.items() if each.fixed is ABSENT])
        member = self.members[name]
        if name not in shown:
            return (name,), member.kind.draw(rng)
        if member.default and rng.random() < 0.15:
            return (name,), ABSENT
        path, written = member.kind.draw_edit(rng, shown[name])
        return (name, *path), written

    def edit(self, shown, written):
        shown = shown if isinstance(shown, dict) else {}
        return self._each(
            written, lambda name, member, value: member.kind.edit(shown.get(name, ABSENT), value)
        )

    def with_defaults(self, shown):
        filled = {name: each.default.form() for name, each in self.members.items() if each.default}
        for name, each in shown.items():
            kind = self.members[name].kind
            filled[name] = kind.with_defaults(each) if isinstance(kind, Record) else each
        return filled

    def _each(self, given, make):
        form = {}
        for name, member in self.members.items():
            value = next((given[each] for each in member.names if each in given), member.fixed)
            if value is not ABSENT:
                form[name] = make(name, member, value)
            elif self.fills_defaults:
                form[name] = member.default.form()
        return {name: each for name, each in form.items() if each is not ABSENT}

    def read_content(self, _, content):
        attributes = {member.attribute for member in self.members.values()}
        assert content.keys() == attributes, f"the tool got {content} for {self.annotation}"
        form = {name: m.kind.read(content[m.attribute]) for name, m in self.members.items()}
        return {name: each for name, each in form.items() if each is not ABSENT}


def constant(source, form):
    return Default(source, lambda: form)


def as_double(number):
    return Decimal(repr(float(number)))


def as_python_reads(sent):
    return mapped(sent, lambda leaf: as_double(leaf) if isinstance(leaf, Decimal) else leaf)


def spelt(name, annotation, classes, spellings, default):
    """A type with one spelling for each value. `spellings` leads to it from others."""
    samples = [*spellings, *dict.fromkeys(spellings.values())]
    form = samples[-1]
    return Leaf(
        name,
        annotation,
        classes,
        samples,
        lambda sent: spellings.get(sent, sent),
        constant(default.format(repr(form)), form),
    )


INTEGERS = [0, 7, -3, 100, 2**53, 2**53 + 1, 10**22 + 1, 10**22 + 2]
FRACTIONS = [
    *map(Decimal, ["1.10", "0.1", "100.0", "-2.5", "99.99999999999999999999"]),
    *map(Decimal, ["1.123456789012345678", "1.123456789012345679", "100.00000000000000000001"]),
]
NUMBERS = [*FRACTIONS, 7, 100, 2**53 + 1]
WORDS = ["prod", "Prod", " PROD ", "test", "Alpha", "zulu", 'é "x"']
NAME_LISTS = [[], ["bo"], ["cy", "ann"], ["ann", "al"], ["di", "cy"], ["ann", "audit"]]
KEYS = ["6f9619ff-8b86-4011-b42d-00c04fc964ff", "0e984725-c51c-4bf4-9960-e1c80e27aba0"]
UUIDS = {KEYS[0].upper(): KEYS[0], KEYS[1].replace("-", ""): KEYS[1]}
TIMES = {
    "2026-03-01 10:00:00+00:00": "2026-03-01T10:00:00Z",
    "2026-03-01T10:00+02:00": "2026-03-01T10:00:00+02:00",
    "2026-03-01": "2026-03-01T00:00:00",
}
DATES = {"2026-03-01T00:00:00": "2026-03-01", "2026-12-25 00:00:00Z": "2026-12-25"}
PATHS = {"/etc//passwd": "/etc/passwd", "./data/": "data", "/srv/./a/../b": "/srv/a/../b"}
URLS = {
    "HTTPS://Shop.EXAMPLE:443": "https://shop.example/",
    "http://shop.example/a/../admin": "http://shop.example/admin",
}
ANYTHING = [*NUMBERS, "text", True, None, [FRACTIONS[4], 1], {"n": FRACTIONS[5], "m": 10**22 + 1}]
JSON_CLASSES = ("int", "float", "str", "bool", "NoneType", "list", "dict")


def plain(annotation, samples, default, convert=lambda sent: sent, classes=None):
    default = constant(repr(default), as_double(default) if type(default) is float else default)
    return Leaf(annotation, annotation, classes or (annotation,), samples, convert, default, True)


def made_anew(name, like, source):
    default = Default(source, Fresh, is_factory=True)
    return Leaf(name, like.annotation, like.classes, like.samples, like.convert, default)


def changing(name, annotation, classes, samples, convert, default):
    return Leaf(name, annotation, (classes,), samples, convert, constant(repr(default), default))


NONE = plain("None", [None], None, classes=("NoneType",))
STR = plain("str", WORDS, "memo")
LOWER = changing("lower", "Lower", "str", WORDS, lambda sent: sent.strip().lower(), "memo")
UUID = spelt("uuid", "UUID", ("UUID",), UUIDS, "UUID({})")
DATETIME = spelt("datetime", "datetime", ("datetime",), TIMES, "datetime.fromisoformat({})")
SECRET = Leaf(
    "secret",
    "SecretStr",
    ("SecretStr",),
    [f"{SECRET_PREFIX}{number}x" for number in range(1000, 1100)],
    Hidden,
    constant(f"SecretStr({SECRET_DEFAULT!r})", ABSENT),
)
DECIMAL = Leaf(
    "decimal",
    "Decimal",
    ("Decimal",),
    [*NUMBERS, "500", "99.99999999999999999999", "1.10"],
    Decimal,
    constant("Decimal('9.90')", Decimal("9.90")),
)
PLAIN_NUMBERS = [plain("int", INTEGERS, 5), plain("float", NUMBERS, 2.5, as_double)]
PLAIN_LEAVES = [
    *PLAIN_NUMBERS,
    STR,
    plain("bool", [True, False], True),
    plain("Any", ANYTHING, "any", as_python_reads, JSON_CLASSES),
]
NUMBER_LEAVES = [
    *PLAIN_NUMBERS,
    changing("times 100", "Cents", "int", [0, 1, 5, 100, 500], lambda sent: sent * 100, 250),
]
TEXT_LEAVES = [
    STR,
    LOWER,
    UUID,
    DATETIME,
    changing("append", "Signed", "str", WORDS, lambda sent: sent + "!", "memo"),
    spelt("date", "date", ("date",), DATES, "date.fromisoformat({})"),
    spelt("path", "Path", ("PosixPath",), PATHS, "Path({})"),
    spelt("url", "HttpUrl", ("HttpUrl",), URLS, "HttpUrl({})"),
    spelt("enum", "Stage", ("Stage",), {"PROD": "prod", "Test": "test"}, "Stage({})"),
]
HASHABLE_LEAVES = [*NUMBER_LEAVES, *TEXT_LEAVES, DECIMAL]
LEAVES = [
    *HASHABLE_LEAVES,
    *PLAIN_LEAVES[-2:],
    SECRET,
    made_anew("uuid4", UUID, "uuid4()"),
    made_anew("now", DATETIME, "datetime.now()"),
    changing("append item", "Copied", "list", NAME_LISTS, lambda sent: [*sent, "audit"], []),
    changing("sort", "Ordered", "list", NAME_LISTS, sorted, []),
]


def of_schema(name, samples, default):
    return Leaf(f"schema {name}", name, (), samples, default=default, schema={"type": name})


#: For tools that have only a schema. Nothing converts their values.
SCHEMA_LEAVES = [
    of_schema("number", NUMBERS, constant("", Decimal("2.5"))),
    of_schema("number", NUMBERS, constant("", FRACTIONS[4])),
    of_schema("integer", INTEGERS, constant("", 5)),
    of_schema("boolean", [True, False], constant("", True)),
    of_schema("string", WORDS, constant("", "memo")),
]
