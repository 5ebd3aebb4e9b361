import pytest


@pytest.mark.parametrize(("typed", "hint"), [("detcet", " Did you mean 'detect'?"), ("xyz", "")])
def test_an_unknown_command_gets_one_line_with_the_nearest(pestwatch, typed, hint):
    done = pestwatch(typed)
    assert done.returncode == 2
    assert done.stderr == f"pestwatch: No such command '{typed}'.{hint} See: pestwatch --help\n"
