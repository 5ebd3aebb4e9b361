import pytest
from catches import empty_store


@pytest.fixture
def store(tmp_path):
    with empty_store(tmp_path / "counts") as opened:
        yield opened
