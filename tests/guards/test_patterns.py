"""`matches`, against RE2 itself."""

import json
import os
import random
import subprocess

import pytest
import re2

from wire import Host, write

RANDOM_PATTERNS = int(os.environ.get("SIDECALL_TEST_PATTERNS", "600"))
SEED = int(os.environ.get("SIDECALL_TEST_SEED", "1"))

PATTERNS_TEXT = r"""
    [;&&|] [a&&b] [+--] [a--b] [a~~b] [a[b]] [[a] []a] [^]a] [a-] [-a] [a-c-e] [\d-z] [a-\d]
    [b-a] \<a\> ^\w{1,30}$ \w \W \d \D \s \S \bé a\b \B ^\C$ ^\C\C$ [\b] \Qa.\E \Q[a \Qab\E+ \E
    [\Qa\E] \0 \12 \141 \1 \18 \8 \777 \x41 \x4 \x{e9} \x{} \x{+41} \x{110000} \x{D800}
    [^\x{D800}] \u00e9 [\x{D7FF}-\x{DFFF}] \_ \- \é \a \e \f \v \Z \z \A \G \h \K \R \X \cA
    \b{start} a$ (?m)a$ (?m)^$ (?i)k (?i)\W (?i)[^k] (?i)[[:^upper:]] (?i)\P{Lu} (?i)ß (?i)λ
    a(?i)b|c (a(?i)b)c (?i-i)a (?ii)a (?) (?-) (?i-:a) (?x)a (?u)a (?R)a (?U)a+ (?s). . (?#a)
    (?=a) (?<!a) (?>a) (?P=n) (?i (? (?P<n>a)(?P<n>b) (?<é1>a) (?<1>a) (?<>a) (?<a.b>a) (?P<n
    a{2} a{,2} a{01} a{2,} a{3,2} { a{ {2} a{1000} a{1001} a{1000000000} (a{100}){10}
    (a{100}){11} ((a{100}){0}){11} (a{100,}){11} (a{11}|b){99} a** a*+ a*? a*?? a{2}{2} a*(?i)+
    a(?i)* a*\Q\E* ^* \b+ * (*) a|* | () (|a) ) ( [ [^ [] ] } \pL \PL \pN \p{^L} \P{^Greek}
    \p{Any} \P{Any} \p{C} \p{Cs} \P{Cs} \p{Cn} \p{LC} \p{greek} \p{Grek} \p{Alphabetic}
    \p{sc=Greek} \p{Han} \p{Common} \p{Sc} \p \p{ \pé [\pL\d] [^\PL] [[:space:]] [[:word:]]
    [[:foo:]] [[:a]b:] [[:alpha] [:alpha:] [^\x00-\x{10FFFF}] # \
"""
PIECES_TEXT = r"""
    a a b k s A K é λ 1 _ - - & && ~~ : , < > ; . . ^ $ | | * + ? *? {2} {1,2} {0} {2,} { } ( (
    ) ) ) (?: (?i) (?i: (?-i) (?m) (?s) (?P<n> [ [ [ [^ ] ] ] ] [a-k] [:alpha:] [:^lower:] \w \W
    \d \D \s \S \b \B \A \z \C \Q \E \< \- \] \\ \n \x41 \141 \0 \p{Greek} \PL \p{Lu} \p{^Nd} \
"""
PATTERNS, PIECES = PATTERNS_TEXT.split(), [*PIECES_TEXT.split(), " ", "\n"]
LETTERS = "aaabbkAKBsé\u212a\u017fλΛςΣß1٣_-&~:,<>;|[]{}.+\\ \n\r\v\xa0\0\u0378日😀"
TEXTS = [*dict.fromkeys(LETTERS), "", "aa", "ab", "aB", "aBc", "aBC", "abb", "<a>", "a.", "a\n"]
TEXTS += ["aéa", "a{,2}", "a{01}", "b]", "[a", "a" * 31, "a" * 1000, "\u01ff", "\ud7ff", "\ue000"]

# It denies the call if any text's verdict differs from RE2's.
DIFFERS = """
[[rule]]
when = "args.yes.exists(t, !t.matches(args.p)) || args.no.exists(t, t.matches(args.p))"
action = "deny"
reason = "differs"
"""


def verdicts(pattern, texts):
    """The texts that RE2 finds the pattern in, and the others. None if it refuses the pattern."""
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern.encode(), options)
    except re2.error:
        return None
    yes = [text for text in texts if compiled.search(text.encode())]
    return {"yes": yes, "no": [text for text in texts if text not in yes]}


def check(binary, folder, rules):
    config = write(folder / "sidecall.toml", "\n".join(rules))
    done = subprocess.run([binary, "check", config, "--json"], capture_output=True, text=True)
    return json.loads(done.stdout)["diagnostics"]


def quoted(text):
    return json.dumps(text, ensure_ascii=False)


def written_rule(pattern, found):
    """Four lines. Its example fails if any verdict differs from RE2's."""
    test = f"t.matches({quoted(pattern)})"
    when = f"args.yes.all(t, {test}) && !args.no.exists(t, {test})"
    args = ", ".join(f"{key} = {quoted(texts)}" for key, texts in (found or {}).items())
    examples = f"[{{ args = {{ {args} }}, matches = true }}]"
    return f"[[rule]]\nwhen = {quoted(when)}\naction = 'deny'\nexamples = {examples}"


def differences(binary, folder, cases):
    """The patterns that sidecall refuses or reads otherwise than RE2, when a rule holds them."""
    found = [verdicts(pattern, texts) for pattern, texts in cases]
    rules = [written_rule(pattern, one) for (pattern, _), one in zip(cases, found, strict=True)]
    problems = {(one["line"] - 1) // 4: one for one in check(binary, folder, rules)}

    def agrees(index):
        if found[index] is not None:
            return index not in problems
        problem = problems.get(index, {"message": ""})
        return problem["message"].startswith("the pattern is not valid") and problem["help"]

    return [(case[0], problems.get(at)) for at, case in enumerate(cases) if not agrees(at)]


def test_listed_patterns_mean_what_they_do_in_re2(binary, tmp_path):
    cases = [(pattern, TEXTS) for pattern in [*PATTERNS, "", r"^\pL{1,100}$"]]
    assert differences(binary, tmp_path, cases) == []


def test_random_patterns_mean_what_they_do_in_re2(binary, tmp_path):
    draw = random.Random(SEED)

    def case():
        pattern = "".join(draw.choices(PIECES, k=draw.randint(1, 7)))
        letters = LETTERS + pattern * 4
        return pattern, ["".join(draw.choices(letters, k=draw.randint(0, 4))) for _ in range(30)]

    cases = [case() for _ in range(RANDOM_PATTERNS)]
    assert sum(verdicts(*case) is not None for case in cases) > len(cases) / 4
    assert differences(binary, tmp_path, cases) == []


@pytest.fixture(scope="module")
def denial(binary, tmp_path_factory):
    """Why a call that brings its own pattern is denied; None if it is not."""
    config = write(tmp_path_factory.mktemp("patterns") / "sidecall.toml", DIFFERS)
    with Host(binary, "--config", config, "--state", ":memory:") as host:
        host.register("search")
        host.echo()

        def denial(pattern, found):
            response = host.call("search", {"p": pattern, **found})
            return response["error"]["data"]["reason"] if "error" in response else None

        yield denial


def test_computed_patterns_mean_the_same(denial):
    for pattern in PATTERNS:
        if found := verdicts(pattern, ["&", "é", "<a>", "aa"]):
            assert denial(pattern, found) is None, pattern
        else:
            assert "a pattern is not valid" in denial(pattern, {"yes": [""], "no": []}), pattern


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("a" * 70_000, "bytes long"), (r"\pL" * 5000, "steps"), (r"\pL{200}", "too large")],
    ids=["text", "classes", "compiled"],
)
def test_a_computed_pattern_is_bounded(denial, pattern, cause):
    assert cause in denial(pattern, {"yes": [""], "no": []})
