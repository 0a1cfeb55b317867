"""A worker with one fault put in: `wrong_worker.py FAULT`. Its tool notes each run in `ran`."""

import json
import os
import signal
import sys
import time

#: Each fault, and the mistake that the kit must name.
FAULTS = {
    "waits_for_the_sidecar": "no_registration",
    "registers_without_id": "register_without_id",
    "reports_a_failure": "did_not_load",
    "dies_while_loading": "exited",
    "dies_on_the_answer": "exited",
    "reads_64_kib": "exited",
    "never_flushes": "unflushed",
    "flushes_only_at_first": "unflushed",
    "reads_all_input_first": "unflushed",
    "no_line_break": "no_line_end",
    "counts_characters": "wrong_length",
    "counts_too_many": "wrong_length",
    "writes_to_stderr": "wrong_stream",
    "prints_a_banner": "stray_output",
    "prints_in_its_tool": "stray_output",
    "writes_cp1252": "encoding",
    "reads_latin_1": "encoding",
    "no_version": "no_version",
    "snake_case": "bad_params",
    "progress_without_value": "bad_params",
    "no_tools": "no_tools",
    "bad_schema": "skipped_tool",
    "one_name_twice": "skipped_tool",
    "digest_of_its_pid": "other_tools",
    "sends_initialize": "other_request",
    "progress_as_request": "other_request",
    "misspells_progress": "unknown_notification",
    "ignores_unknown_methods": "no_answer",
    "ignores_unknown_tools": "no_answer",
    "id_as_text": "id_type",
    "id_as_fraction": "id_type",
    "counts_its_own_ids": "wrong_id",
    "answers_without_id": "wrong_id",
    "answers_twice": "answered_twice",
    "answers_the_answer": "answered_no_request",
    "answers_notifications": "answered_no_request",
    "error_as_text": "bad_error",
    "agrees_to_everything": "no_error",
    "ignores_the_name": "no_error",
    "cannot_validate": "not_implemented",
    "bare_result": "no_value",
    "adds_text": "bad_result",
    "validates_with_true": "bad_result",
    "progress_under_its_id": "progress_token",
    "lingers": "outlives_input",
    "ignores_sigterm": "outlives_sigterm",
}
FAULT = sys.argv[-1]
VALIDATE = "tools/validate"


def framed(message):
    version = {} if FAULT == "no_version" else {"jsonrpc": "2.0"}
    text = json.dumps(version | message, ensure_ascii=False)
    body = text.encode("cp1252" if FAULT == "writes_cp1252" else "utf-8", "replace")
    lengths = {"headers": len(body), "counts_characters": len(text), "counts_too_many": 9999}
    if FAULT in lengths:
        return b"Content-Length: %d\r\n\r\n%b" % (lengths[FAULT], body)
    return body if FAULT == "no_line_break" else body + b"\n"


def send(**message):
    (sys.stderr.buffer if FAULT == "writes_to_stderr" else wire).write(framed(message))
    if FAULT != "never_flushes" and (FAULT != "flushes_only_at_first" or "method" in message):
        wire.flush()
        sys.stderr.flush()


def answer(id, **outcome):
    ids = {"id_as_text": str(id), "id_as_fraction": float(id), "counts_its_own_ids": 1}
    head = {} if FAULT == "answers_without_id" else {"id": ids.get(FAULT, id)}
    for _ in range(2 if FAULT == "answers_twice" else 1):
        send(**head, **outcome)


def register():
    schema = {"properties": {"amount": {"type": "nothing" if FAULT == "bad_schema" else "number"}}}
    tool = {"name": "refund", "input_schema" if FAULT == "snake_case" else "inputSchema": schema}
    tool["validates"] = FAULT in ("cannot_validate", "validates_with_true")
    tool["digest"] = str(os.getpid()) if FAULT == "digest_of_its_pid" else "1"
    tools = [tool] * {"no_tools": 0, "one_name_twice": 2}.get(FAULT, 1)
    head = {} if FAULT == "registers_without_id" else {"id": 0}
    method = "initialize" if FAULT == "sends_initialize" else "tools/register"
    send(**head, method=method, params={"tools": tools})


def load():
    match FAULT:
        case "waits_for_the_sidecar" if not sys.stdin.readline():
            sys.exit()
        case "reports_a_failure":
            send(method="worker/failed", params={"message": "no database", "file": "a.pl"})
            sys.exit(1)
        case "dies_while_loading":
            sys.exit("cannot find \x1b[2J<the library>")
        case "prints_a_banner":
            print("Starting up", flush=True)
        case "ignores_sigterm":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        case "loads_slowly":
            time.sleep(1.2)


def execute(id, call):
    with open("ran", "a") as ran:
        print(json.dumps(call["arguments"]), file=ran)
    if FAULT == "prints_in_its_tool":
        print({"refunding": 5}, flush=True)
    report = {"token": id if FAULT == "progress_under_its_id" else call["invocationId"]}
    report |= {} if FAULT == "progress_without_value" else {"value": 1}
    head = {"id": 1} if FAULT == "progress_as_request" else {}
    send(
        **head, method="progress" if FAULT == "misspells_progress" else "$/progress", params=report
    )
    results = {"bare_result": 5, "adds_text": {"value": 5, "text": "five"}}
    answer(id, result=results.get(FAULT, {"value": 5}))


def handle(message):
    id, method, call = map(message.get, ("id", "method", "params"))
    if id is None or method is None:
        if FAULT == "dies_on_the_answer":
            raise KeyError("method")
        if ("answers_the_answer" if method is None else "answers_notifications") == FAULT:
            send(id=id, error={"code": -32601, "message": "Unknown."})
    elif method == "tools/execute" and (call["tool"] == "refund" or FAULT == "ignores_the_name"):
        execute(id, call)
    elif FAULT == "agrees_to_everything" or (FAULT, method) == ("validates_with_true", VALIDATE):
        answer(id, result=True)
    elif FAULT == "error_as_text":
        answer(id, error="unknown")
    elif f"ignores_unknown_{'tools' if method == 'tools/execute' else 'methods'}" != FAULT:
        answer(id, error={"code": -32601, "message": f"No {method} here."})


def frames():
    while line := sys.stdin.buffer.readline(65536 if FAULT == "reads_64_kib" else -1):
        if line.startswith(b"Content-Length:"):
            sys.stdin.buffer.readline()
            line = sys.stdin.buffer.read(int(line.split(b":")[1]))
        yield line.decode("latin-1" if FAULT == "reads_latin_1" else "utf-8")


if __name__ == "__main__":
    with open(1, "wb", closefd=False) as wire:
        load()
        register()
        for frame in list(frames()) if FAULT == "reads_all_input_first" else frames():
            handle(json.loads(frame))
    if FAULT == "lingers":
        time.sleep(600)
