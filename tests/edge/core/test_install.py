import json
from types import SimpleNamespace

import pytest

from pestwatch.edge.core import install


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        ({"url": "file:///src/pw", "dir_info": {"editable": True}}, '-e "/src/pw[train]"'),
        ({"url": "file:///tmp/pw.whl", "archive_info": {}}, '"pestwatch[train] @ file:///tmp/pw.whl"'),
        (
            {"url": "https://example.org/pw.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            '"pestwatch[train] @ git+https://example.org/pw.git@abc"',
        ),
        ({}, '"pestwatch[train]"'),
    ],
)
def test_the_hint_suits_the_way_that_it_was_installed(monkeypatch, origin, command):
    installed = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr(install, "distributions", lambda name: [installed])
    assert install.install_command("train") == f"pip install {command}"
