from bench import commands
from bench.command_cases import NOT_TIMED


def test_every_command_method_and_page_is_timed_or_has_a_reason(monkeypatch):
    assert commands.left_out() == set()
    monkeypatch.delitem(NOT_TIMED, "demo")
    assert commands.left_out() == {"demo"}
