"""What a shop would already have: a database of orders, and a carrier's API, here on loopback."""

from __future__ import annotations

import contextlib
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ORDERS = [("A7", "teapot", 40.0, "P-100", 0), ("B2", "mug", 12.5, "P-200", 0)]
#: The carrier never answers about this parcel.
LOST_PARCEL = "P-100"


@contextlib.contextmanager
def database() -> Iterator[str]:
    """Gives its URL."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shop.db")
        with contextlib.closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("CREATE TABLE orders (id, item, price REAL, parcel, refunded REAL)")
            connection.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?)", ORDERS)
        yield f"sqlite:///{path}"


@contextlib.contextmanager
def carrier() -> Iterator[str]:
    """Gives its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Carrier) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Carrier(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path.endswith(LOST_PARCEL):
            self.rfile.read()  # until the client has gone
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"Delivered on Tuesday.")

    def log_message(self, *_: object) -> None:
        """Requests are not printed."""
