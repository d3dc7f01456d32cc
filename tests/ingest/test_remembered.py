from ingest.remembered import Remembered


def test_values_are_worked_out_once_until_they_fill_the_memory():
    asked = []
    doubled = Remembered(lambda key: asked.append(key) or 2 * key, lambda *_: 1 << 20)
    assert ([doubled[key] for key in (1, 2, 1)], asked) == ([2, 4, 2], [1, 2])
    assert [doubled[key] for key in range(1000)] == list(range(0, 2000, 2))
    assert len(doubled) < 50
