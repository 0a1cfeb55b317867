"""Numbers that a double would round, and a tool that needs approval and prints what it gets."""

import json

AMOUNT, ACCOUNT = "1.123456789012345678", "12345678901234567890123"
PAY = """
[[command]]
name = "pay"
argv = ["printf", "%s %s %s", "{amount}", "{account}", "{memo}"]

[command.input_schema]
type = "object"
properties.amount.type = "number"
properties.account.type = "integer"
properties.memo.type = "string"

[tool.pay]
confirm = true
"""
SHOWN = f"│ amount   {AMOUNT}\n│ account  {ACCOUNT}\n"


def arguments(memo):
    return f'{{"amount": {AMOUNT}, "account": {ACCOUNT}, "memo": "{memo}"}}'


def paid(memo):
    return f"{AMOUNT} {ACCOUNT} {memo}"


def encoded(message, memo):
    """The message as JSON, with the arguments for this memo in place of the string "ARGUMENTS"."""
    return json.dumps(message).replace('"ARGUMENTS"', arguments(memo)).encode()
