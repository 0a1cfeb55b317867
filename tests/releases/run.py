"""Runs a release's client tests and conformance kit, from git, against today's binary and clients.

It fails if a public name is gone, if a test fails that the release's DIFFERENCES does not explain,
or if a test passes that DIFFERENCES lists.
"""

import argparse
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from names import public_names

ROOT = Path(__file__).resolve().parents[2]
TYPESCRIPT = "clients/typescript"


def export(release, folder):
    archive = subprocess.run(
        ["git", "archive", release.COMMIT], cwd=ROOT, stdout=subprocess.PIPE, check=True
    )
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)


def put_todays_clients_in(release, folder):
    shutil.rmtree(folder / "clients/python")
    for path in ("clients/python", f"{TYPESCRIPT}/dist", f"{TYPESCRIPT}/node_modules", ".venvs"):
        (folder / path).symlink_to(ROOT / path)
    shutil.copy(ROOT / TYPESCRIPT / "package.json", folder / TYPESCRIPT)
    for test in folder.glob("tests/**/*.py"):
        text = test.read_text()
        for old, new in release.MOVED.items():
            text = text.replace(old, new)
        test.write_text(text)


def conformance(folder):
    """This and the two below give the name of each test that ran, and its failure or None."""
    argv = [os.environ["SIDECALL_BIN"], "test", "protocol/conformance", "--framing=both", "--json"]
    done = subprocess.run(argv, cwd=folder, stdout=subprocess.PIPE)
    for case in json.loads(done.stdout)["cases"]:
        failure = case.get("failure")
        yield case["file"], failure and json.dumps(failure, indent=1)


def typescript(folder):
    package, report = folder / TYPESCRIPT, folder / "typescript.xml"
    checked = subprocess.run(
        ["node_modules/.bin/tsc", "-p", "test"], cwd=package, capture_output=True, text=True
    )
    yield "test/types.ts", checked.stdout + checked.stderr if checked.returncode else None
    reporter = ["--test-reporter=junit", f"--test-reporter-destination={report}"]
    subprocess.run(["node", "--test", *reporter, *package.glob("test/*.test.js")], cwd=package)
    yield from junit_cases(report)


def python(folder, environment, paths):
    report = folder / f"{environment}.xml"
    pytest = ROOT / ".venvs" / environment / "bin/pytest"
    flags = ["-n2", "--timeout=60", "--continue-on-collection-errors", f"--junit-xml={report}"]
    argv = [pytest, *flags, *paths]
    subprocess.run(argv, cwd=folder, stdout=subprocess.DEVNULL)
    yield from junit_cases(report)


def junit_cases(report):
    for case in ElementTree.parse(report).iter("testcase"):
        if case.find("skipped") is None:
            problems = [each.text or each.tag for each in case if each.tag in ("failure", "error")]
            yield case.get("name"), "\n".join(problems) or None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=int)
    release = importlib.import_module(f"release_{parser.parse_args().release}")

    problems, failed = [], set()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        export(release, folder)
        names = public_names(folder)
        problems += [f"This name is gone: {name}" for name in sorted(names - public_names(ROOT))]
        print(f"names: {len(names) - len(problems)} of {len(names)} are kept", flush=True)

        put_todays_clients_in(release, folder)
        suites = {"conformance": conformance(folder), "typescript": typescript(folder)}
        for environment, paths in release.PYTEST.items():
            suites[f"python, {environment}"] = python(folder, environment, paths)
        for suite, cases in suites.items():
            cases = list(cases)
            failures = [(name, failure) for name, failure in cases if failure]
            print(f"{suite}: {len(cases) - len(failures)} of {len(cases)} pass", flush=True)
            if not cases:
                problems.append(f"{suite}: no test ran")
            for name, failure in failures:
                failed.add(name)
                if not any(re.fullmatch(pattern, name) for pattern in release.DIFFERENCES):
                    problems.append(f"{suite}: {name} fails, and nothing explains it:\n{failure}")

    for pattern, reason in release.DIFFERENCES.items():
        names = sorted(name for name in failed if re.fullmatch(pattern, name))
        if names:
            print("", reason, *(f"  {name}" for name in names), sep="\n")
        else:
            problems.append(f"{pattern} no longer fails: take it out of DIFFERENCES")
    if problems:
        sys.exit("\n\n".join(["", *problems]))


if __name__ == "__main__":
    main()
