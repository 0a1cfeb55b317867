"""Where release 1 is, and each way in which today's build differs from it on purpose."""

COMMIT = "d3ac678"

#: The tests to run in each environment.
PYTEST = {
    "main": ["tests/client", "tests/bridges"],
    "v02": ["tests/bridges"],
    "ag2classic": ["tests/bridges"],
    "successors": ["tests/bridges"],
}

#: Private modules that release 1's tests import, and where their names are now.
MOVED = {
    "sidecall._default": "sidecall._host.default",
    "sidecall._executor": "sidecall._host.executor",
    "sidecall._session": "sidecall._host.session",
}

#: The tests that fail, as patterns for their names, each with the reason.
DIFFERENCES = {
    r"test_the_public_surface_changes_only_on_purpose|the exported names are those of .*": (
        "These compare a snapshot, and names have been added. That none is gone is checked apart."
    ),
    r"test_nested_recursive_and_enum_types_and_no_parameters\[.*": (
        "A recursive schema had its $defs at the root, which AutoGen's model clients drop, so the "
        "model got references to nothing. They are now inside the property that uses them."
    ),
    r"test_a_failure_names_its_cause\[\w+-surrogate.*": (
        "A tool that had done its work was reported as failed if its result held a lone surrogate. "
        "That character now becomes U+FFFD."
    ),
    r"calls fail, and do not hang, when the sidecar dies": (
        "After its sidecar had died, a TypeScript client failed for ever. The calls in flight "
        "still fail, but the next one starts a new sidecar, as in Python."
    ),
    r"test_the_console\[.*": (
        "This checks the layout of the prompt that a person reads, which is now that of every "
        "other approver. The answers and their effects, which it checks first, are the same."
    ),
    r"test_the_workbench_outlives_its_sidecar": (
        "This takes a worker's parent process for the sidecar, but a forked worker's parent is its "
        'template. With Workers(start="spawn") it passes, as in tests/bridges.'
    ),
}
