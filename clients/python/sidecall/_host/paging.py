"""Reading a list that the sidecar gives a page at a time."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

Json = dict[str, Any]


async def read_pages(
    request: Callable[[Json], Awaitable[Json]],
    filters: Json,
    *,
    key: str,
    limit: int | None,
    page_size: int,
) -> list[Json]:
    """The first `limit` items, or all. `request` gives a page, which has its items under `key`."""
    items: list[Json] = []
    params = dict(filters)
    while limit is None or len(items) < limit:
        params["limit"] = page_size if limit is None else min(page_size, limit - len(items))
        page = await request(params)
        items += page[key]
        if not page.get("nextCursor"):
            break
        params["cursor"] = page["nextCursor"]
    return items
