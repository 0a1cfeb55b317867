"""Sidecars that share a state, which is a folder or a database."""

import pytest


@pytest.fixture
def secret(postgres):
    """The part of the password that is the same in a URL."""
    return postgres.password.rpartition("-")[2]
