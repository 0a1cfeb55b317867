"""The tools of a shop's support desk, on a small database. Its outside services are stand-ins
that take a moment, and sometimes fail."""

import asyncio
import random
import sqlite3
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from sidecall import DeferredApproval, Executor, tool

GOODS = {
    "Kettle": 39.9,
    "Desk lamp": 64.5,
    "Headphones": 129,
    "Rucksack": 89,
    "Espresso maker": 249,
}

chance = random.Random(7)
ORDERS = {f"A-{number}": chance.choice(list(GOODS.items())) for number in range(4100, 4400)}
database = sqlite3.connect(":memory:", check_same_thread=False)
database.row_factory = sqlite3.Row
database.execute("CREATE TABLE orders (number PRIMARY KEY, item, total, refunded DEFAULT 0)")
database.executemany(
    "INSERT INTO orders (number, item, total) VALUES (?, ?, ?)",
    [(number, *bought) for number, bought in ORDERS.items()],
)


async def outside_service(usual_ms: float) -> None:
    await asyncio.sleep(chance.lognormvariate(0, 0.5) * usual_ms / 1000)


async def find_order(order: str) -> dict[str, Any]:
    """Look an order up by its number."""
    found = database.execute("SELECT * FROM orders WHERE number = ?", [order]).fetchone()
    if found is None:
        raise LookupError(f"There is no order {order}.")
    return dict(found)


@tool(cache_ttl=3600)
async def search_help(query: str) -> list[str]:
    """Search the help centre."""
    await outside_service(12)
    return [f"How to {query}", "Talk to a person"]


@tool(timeout=0.06)
async def track_parcel(order: str) -> str:
    """Ask the carrier where a parcel is."""
    await outside_service(24)
    if chance.random() < 0.04:
        raise ConnectionError("The carrier's service answered 503.")
    return f"{order} is {chance.choice(['at the depot', 'out for delivery', 'delivered'])}."


async def send_email(subject: str, body: str) -> str:
    """Email the customer."""
    await outside_service(8)
    return f"Sent '{subject}', {len(body)} characters."


async def refund(
    order: str,
    amount: Annotated[Decimal, Field(gt=0)],
    cause: Literal["damaged", "late", "not as described"],
    note: str | None = None,
) -> str:
    """Pay money back to the card that an order was paid with.

    Args:
        order: The order's number.
        amount: In euros.
        cause: What the customer reports.
        note: For the receipt.
    """
    await executor.acall(find_order, {"order": order})
    await outside_service(30)
    database.execute("UPDATE orders SET refunded = ? WHERE number = ?", [str(amount), order])
    receipt = {"subject": f"Your refund for {order}", "body": f"€{amount} ({cause}). {note or ''}"}
    await executor.acall(send_email, receipt)
    return f"Refunded €{amount} on {order}."


class Address(BaseModel):
    street: str = Field(min_length=3, description="With the house's number.")
    postcode: str = Field(pattern="^[0-9]{5}$", description="Five digits.")
    city: str


async def redirect_parcel(order: str, address: Address, express: bool = False) -> str:
    """Send a parcel that is on its way to another address.

    Args:
        order: The order's number.
        express: Whether the shop pays for delivery tomorrow.
    """
    await outside_service(20)
    return f"{order} goes to {address.street}, {address.city}{' tomorrow' * express}."


executor = Executor(
    [find_order, search_help, track_parcel, send_email, refund, redirect_parcel],
    config=Path(__file__).with_name("desk.toml"),
    approval=DeferredApproval(),
)
