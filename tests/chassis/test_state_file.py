"""The envelope that every stored file has."""

import json
from dataclasses import dataclass

import pytest

from chassis.state.file import MOST_SET_ASIDE, CorruptState, StateFile, UnusableState


@dataclass
class Herd:
    cows: int


@pytest.fixture
def file(tmp_path):
    from_1 = {1: lambda data: Herd(len(json.loads(data)["names"]))}
    return StateFile(tmp_path / "state" / "herd.json", Herd, format=2, migrations=from_1)


def test_it_is_written_with_its_format_and_an_earlier_one_is_migrated(file):
    assert file.read() is None
    file.write(Herd(3))
    assert json.loads(file.path.read_bytes()) == {"format": 2, "cows": 3}
    file.path.write_text('{"format": 1, "names": ["a", "b"]}')
    assert file.read() == Herd(2)
    file.write(Herd(2))
    assert json.loads(file.path.read_bytes()) == {"format": 2, "cows": 2}


@pytest.mark.parametrize(
    "content", [b"", b"\xff{", b"[" * 100_000, b'{"cows": 1}', b'{"format": 2, "cows": "x"}']
)
def test_a_corrupt_file_is_named_and_kept(file, content):
    file.write(Herd(1))
    file.path.write_bytes(content)
    with pytest.raises(CorruptState, match=r"herd\.json is corrupt"):
        file.read()
    file.write(Herd(1))
    assert [each.read_bytes() for each in file.path.parent.glob("*set-aside*")] == [content]


def test_a_later_format_is_not_called_corrupt_and_only_the_last_few_are_kept(file):
    file.write(Herd(1))
    for later in range(3, 9):
        file.path.write_text(json.dumps({"format": later}))
        with pytest.raises(UnusableState, match=f"format {later}, and this release") as raised:
            file.read()
        assert not isinstance(raised.value, CorruptState)
        file.write(Herd(1))
    kept = sorted(file.path.parent.glob("*set-aside*"))
    assert [json.loads(each.read_text())["format"] for each in kept] == [*range(9)][
        -MOST_SET_ASIDE:
    ]


def test_the_lock_has_one_holder(file):
    with file.locked(), pytest.raises(BlockingIOError), file.locked(wait=False):
        pass
    with file.locked(wait=False):
        file.write(Herd(1))
    assert file.read() == Herd(1)
