"""A tool with a heavy import. pandas is loaded once, and each worker is a fork of that process."""

from __future__ import annotations

import pandas
from sqlalchemy import NullPool, create_engine

#: The program sets this as it starts, and the workers get that value.
DATABASE_URL = "sqlite://"


def refunds_by_item() -> dict[str, float]:
    """The euros that have been refunded, for each item."""
    with create_engine(DATABASE_URL, poolclass=NullPool).connect() as database:
        orders = pandas.read_sql_table("orders", database)
    totals = orders.groupby("item")["refunded"].sum()
    return {str(item): float(total) for item, total in totals.items()}
