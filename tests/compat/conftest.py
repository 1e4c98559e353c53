"""Run these through `cargo xtask compat`, which builds the command and the Python package."""

import pytest
import released


@pytest.fixture
def folder(tmp_path):
    return released.unpack(tmp_path)
