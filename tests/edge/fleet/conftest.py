from contextlib import ExitStack

import pytest
from mosquitto import Mosquitto

from pestwatch.edge.store.store import Store


@pytest.fixture
def stores(tmp_path):
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(Store(tmp_path / name, counting=True))


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker
