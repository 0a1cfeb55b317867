"""A run of the desk, replayed as a test. It needs neither the database nor the carrier."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from pathlib import Path

import pytest

import main
import reports
from sidecall import Executor

RUN = Path(__file__).with_name("run.jsonl")


@pytest.mark.filterwarnings("error::sidecall.pytest_plugin.UnusedRecordsWarning")
def test_a_lost_order_is_refunded(
    sidecall_executor: Callable[..., Executor], tmp_path: Path
) -> None:
    desk = main.desk_of(f"sqlite:///{tmp_path}/gone/shop.db", "http://127.0.0.1:0")
    tools = [desk, reports.refunds_by_item]
    executor = sidecall_executor(tools, isolate=True, config=main.RULES, replay=RUN)

    results = asyncio.run(main.run_team(executor, desk))

    assert results[-1] == '{"mug": 0.0, "teapot": 40.0}'
