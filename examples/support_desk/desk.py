"""The support desk's tools, as a service: one object with a database and an HTTP client."""

from __future__ import annotations

import ctypes
import logging

import httpx
from opentelemetry import trace
from sqlalchemy import create_engine, text

log = logging.getLogger("desk")
tracer = trace.get_tracer("desk")


class Desk:
    def __init__(self, database_url: str, carrier_url: str) -> None:
        self._database = create_engine(database_url).connect()
        self._carrier = httpx.Client(base_url=carrier_url, timeout=None, trust_env=False)

    def __enter__(self) -> Desk:
        log.info("The desk is open.")
        return self

    def __exit__(self, *_: object) -> None:
        self._carrier.close()
        self._database.close()

    def find_order(self, order: str) -> dict[str, object]:
        """Look up an order, with its parcel's number."""
        query = text("SELECT item, price, parcel FROM orders WHERE id = :order")
        with tracer.start_as_current_span("SELECT orders"), self._database.begin():
            return dict(self._database.execute(query, {"order": order}).mappings().one())

    def track_parcel(self, parcel: str) -> str:
        """Ask the carrier where a parcel is."""
        log.info("Asking the carrier about %s.", parcel)
        with tracer.start_as_current_span("GET /parcels", kind=trace.SpanKind.CLIENT):
            return self._carrier.get("/parcels", params={"id": parcel}).raise_for_status().text

    def print_return_label(self, order: str) -> str:
        """Print a label for sending an order back."""
        log.warning("Calling the printer's driver for %s.", order)
        return ctypes.string_at(0).decode()  # the driver has a bug, and segfaults

    def refund(self, order: str) -> str:
        """Refund an order in full."""
        update = text("UPDATE orders SET refunded = price WHERE id = :order RETURNING price")
        with tracer.start_as_current_span("UPDATE orders"), self._database.begin():
            price = self._database.execute(update, {"order": order}).scalar_one()
        log.info("Refunded %s.", order)
        return f"Refunded {price:.2f} euros."
