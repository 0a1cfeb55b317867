"""Drawing tools, and calls of them with their guards."""

import itertools
import json
from dataclasses import dataclass, field
from decimal import Decimal

import what_runs_kinds as kinds
from what_runs_forms import ABSENT, Fresh, dumps, fits_toml, is_number, leaves, with_edit
from what_runs_kinds import DictOf, ListOf, Member, Record, SetOf, Union

PYTHON_PROVIDERS = ["sync", "async", "isolated", "file", "service"]
SCHEMA_PROVIDERS = ["worker", "command", "mcp"]
RECORDS = ["model", "dataclass", "typed dict"]
HOLDERS = ["list", "tuple", "set", "dict", "union", *RECORDS]
CALLS_OF_A_TOOL = 4


@dataclass
class Rule:
    """Matches if the scalar at `path` equals `value`, or, for `>=`, is at least that."""

    action: str
    path: tuple
    operator: str
    value: object

    def matches(self, form, number=lambda exact: exact):
        found = [leaf for path, leaf in leaves(form) if path == self.path]
        if not is_number(self.value):
            return any(not is_number(leaf) and leaf == self.value for leaf in found)
        numbers, bound = [number(leaf) for leaf in found if is_number(leaf)], number(self.value)
        return any(each >= bound if self.operator == ">=" else each == bound for each in numbers)

    def condition(self):
        """A rule that fails denies, so each step is tested before it is taken."""
        place, tests, literal = "args", [], dumps(self.value)
        if is_number(self.value):
            literal = f"{Decimal(self.value):f}"
            literal += "" if "." in literal else ".0"
        comparison = f"{{0}} {self.operator} {literal}"
        if self.operator == ">=":
            comparison = "type({0}) in [int, double] && " + comparison
        for step in self.path:
            if step is ...:
                test = f"type({place}) == list && {place}.exists(x, {comparison.format('x')})"
                return " && ".join([*tests, test])
            if isinstance(step, int):
                tests.append(f"type({place}) == list && size({place}) > {step}")
            else:
                tests.append(f"type({place}) == map && {json.dumps(step)} in {place}")
            place += f"[{json.dumps(step)}]"
        return " && ".join([*tests, comparison.format(place)])


@dataclass
class Tool:
    name: str
    provider: str
    has_rules: bool
    confirms: bool
    is_cached: bool
    parameters: Record = None
    cases: list = field(default_factory=list)

    @property
    def shows_defaults(self):
        return self.has_rules or self.confirms

    @property
    def gets_defaults(self):
        """A worker or a server is sent only the defaults that a guard has seen."""
        return self.shows_defaults or self.provider not in ("worker", "mcp")

    @property
    def may_hide_defaults(self):
        """Hooks and the cache alone are not shown the defaults that a plain schema states."""
        is_plain = all(kind.is_plain for kind in self.parameters.parts)
        return (is_plain or self.provider == "command") and not self.shows_defaults


@dataclass
class Case:
    """One call. `settled`, `hooked` and `edited` are the forms expected after each stage."""

    id: str
    tool: Tool
    sent: dict
    settled: dict
    #: Each is a path and what is written there, or None.
    rewrite: tuple | None
    hooked: dict
    edit: tuple | None
    edited: dict
    rule: Rule | None = None

    def is_ruled(self, action, form):
        return self.rule is not None and self.rule.action == action and self.rule.matches(form)


class Drawing:
    def __init__(self, rng, hooks):
        """`hooks` lists what a call's hook may do: "looks", "rewrites", or None for no hook."""
        self.rng, self.hooks = rng, hooks
        self._decks = {}
        self._numbers = itertools.count()

    def deal(self, deck, cards):
        """A random card, but each comes once before any comes twice."""
        if not self._decks.get(deck):
            self._decks[deck] = self.rng.sample(cards, len(cards))
        return self._decks[deck].pop()

    def tool(self):
        provider = self.deal("providers", PYTHON_PROVIDERS * 2 + SCHEMA_PROVIDERS)
        guards = [self.rng.random() < chance for chance in (0.6, 0.55, 0.4)]
        tool = Tool(f"{provider}_{next(self._numbers)}", provider, *guards)
        tool.parameters = self._parameters(tool)
        for number in range(CALLS_OF_A_TOOL):
            tool.cases.append(self._case(f"{tool.name}.{number}", tool))
        return tool

    def _parameters(self, tool):
        count = self.rng.randint(2, 4)
        if tool.provider in SCHEMA_PROVIDERS:
            members = [self._schema_member(tool, f"a{n}", depth=1) for n in range(count)]
        elif self.deal("plain tools", [True, False, False, False, False]):
            members = [self._member(f"a{n}", self._plain_kind()) for n in range(count)]
        else:
            members = [self._member(f"a{n}", self._kind(depth=2)) for n in range(count)]
            self._add_alias(members[0])
        fixed = members[-1].kind.draw(self.rng)
        has_first_names = "Other" not in dumps(fixed)  # a fixed value may use no others
        if self.rng.random() < 0.35 and fits_toml(fixed) and has_first_names:
            members[-1].fixed = fixed
        record = Record("parameters", tool.name, members)
        record.fills_defaults = tool.gets_defaults
        return record

    def _member(self, attribute, kind):
        has_default = kind.default and (kind.default.is_factory or self.rng.random() < 0.5)
        return Member(attribute, kind, [attribute], kind.default if has_default else None)

    def _add_alias(self, member):
        aliases = [f"{member.attribute}Shown", f"{member.attribute}Other"]
        member.names = aliases[: self.deal("aliases", [0, 0, 1, 2])] or member.names

    def _schema_member(self, tool, name, depth):
        kind = self.deal("schema leaves", kinds.SCHEMA_LEAVES)
        holder = self.rng.choice([None, None, None, "list", "object"]) if depth else None
        if holder == "list" and tool.provider != "command":  # a command spreads a list out
            kind = ListOf(kind)
        elif holder == "object":
            members = [self._schema_member(tool, f"f{n}", depth - 1) for n in range(2)]
            kind = Record("schema object", "object", members)
            kind.fills_defaults = tool.gets_defaults
        member = self._member(name, kind)
        if tool.provider == "command" and member.default and not fits_toml(member.default.form()):
            member.default = None
        return member

    def _plain_kind(self):
        leaf = self.deal("plain leaves", kinds.PLAIN_LEAVES)
        return self.rng.choice([leaf, leaf, ListOf(leaf), DictOf(kinds.STR, leaf)])

    def _kind(self, depth):
        if not depth or self.rng.random() < 0.5:
            return self.deal("leaves", kinds.LEAVES)
        holder = self.deal("holders", HOLDERS)
        if holder in RECORDS:
            return self._record(holder, depth)
        if holder == "set":
            return SetOf(self.deal("set items", kinds.HASHABLE_LEAVES))
        if holder == "dict":
            return DictOf(self.rng.choice([kinds.STR, kinds.LOWER]), self._kind(depth - 1))
        if holder == "union":
            return self._union(depth)
        return ListOf(self._kind(depth - 1), holder)

    def _record(self, name, depth):
        members = [self._member(f"f{n}", self._kind(depth - 1)) for n in range(2)]
        self._add_alias(members[0])
        if name != "typed dict" and self.deal("secret fields", [True, False, False]):
            members.append(Member("key", kinds.SECRET, ["key"], kinds.SECRET.default))
        if name == "typed dict":
            for member in members:
                member.default = None
        return Record(name, f"Record{next(self._numbers)}", members)

    def _union(self, depth):
        if self.rng.random() < 0.15:  # beside another scalar, it would have that masked too
            return Union({str: kinds.SECRET, type(None): kinds.NONE})
        makers = {
            Decimal: lambda: self.rng.choice(kinds.NUMBER_LEAVES),
            str: lambda: self.rng.choice(kinds.TEXT_LEAVES),
            list: lambda: ListOf(self._kind(depth - 1)),
            dict: lambda: self._record(self.rng.choice(RECORDS), depth),
            type(None): lambda: kinds.NONE,
        }
        return Union({each: makers[each]() for each in self.rng.sample(list(makers), 2)})

    def _case(self, id, tool):
        parameters = tool.parameters
        sent = parameters.draw(self.rng)
        is_repeat = tool.is_cached and tool.cases and self.rng.random() < 0.7
        if is_repeat:  # the same call or a near one, which is where a cache can go wrong
            first = tool.cases[0].sent
            name = self.rng.choice([None, None, *(name for name in first if name in sent)])
            sent = first | ({name: sent[name]} if name else {})
        settled = parameters.convert(sent)
        rewrite = edit = None
        if self.deal("hooks", self.hooks) == "rewrites":
            shown = {k: v for k, v in settled.items() if k in sent or not tool.may_hide_defaults}
            rewrite = parameters.draw_edit(self.rng, shown)
        hooked = self._after(parameters, settled, rewrite)
        if self.rng.random() < 0.6:
            edit = parameters.draw_edit(self.rng, hooked)
        if is_repeat and name is None:  # a hit needs the same edits too
            rewrite, edit = tool.cases[0].rewrite, tool.cases[0].edit
            hooked = self._after(parameters, settled, rewrite)
        edited = self._after(parameters, hooked, edit)
        if rewrite and edit == (rewrite[0][:1], ABSENT):  # a hook may put back what is left out
            is_put_back = self._after(parameters, edited, rewrite) == hooked
            edited = hooked if is_put_back else edited
        case = Case(id, tool, sent, settled, rewrite, hooked, edit, edited)
        if tool.has_rules:
            case.rule = self._rule(case)
        return case

    def _after(self, parameters, shown, edit):
        return parameters.edit(shown, with_edit(shown, *edit)) if edit else shown

    def _rule(self, case):
        """It names a value that the call has at some stage, or that it only seems to have."""
        stages = [case.settled, case.hooked, case.edited]
        other = case.tool.parameters.convert(case.tool.parameters.draw(self.rng))
        action = self.deal("actions", ["deny", "ask"])
        first = list(leaves(case.settled))
        as_sent = [(path, leaf) for path, leaf in leaves(case.sent) if path in dict(first)]
        later = [*leaves(case.hooked), *leaves(case.edited)]
        scalars = self.rng.choice([first, later, as_sent, list(leaves(other))])
        if action == "deny" and self.rng.random() < 0.7:  # one that the first ruling lets pass
            scalars = [each for each in (*later, *as_sent, *leaves(other)) if each not in first]
        scalars = [(path, leaf) for path, leaf in scalars if not isinstance(leaf, Fresh)]
        path, value = self.rng.choice(scalars or [(("a0",), "nothing")])
        operator = self.rng.choice(["==", ">="]) if is_number(value) else "=="
        rule = Rule(action, path, operator, value)
        # Where nobody says how a tool reads numbers, a rule also holds for their doubles.
        if case.tool.provider in SCHEMA_PROVIDERS and any(
            rule.matches(form, float) and not rule.matches(form) for form in stages
        ):
            return self._rule(case)
        return rule
