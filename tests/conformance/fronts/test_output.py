import os
import stat
from pathlib import Path

import pytest

from hmc_conformance.commands._output import refuse_unwritable, write_whole
from hmc_conformance.errors import InputError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("old.json", "helper.py", "problem.json"):
        Path(name).write_text("old")
    os.symlink("problem.json", "link.json")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        (".", "folder"),
        ("new/", "folder"),
        ("missing/report.json", "No such file"),
        ("old.json/report.json", "Not a directory"),
        ("x" * 300, "too long"),
        ("helper.py", "overwrite an input"),
        ("./problem.json", "overwrite an input"),
        ("link.json", "overwrite an input"),
    ],
)
def test_a_path_is_refused_and_nothing_is_touched(path, cause):
    before = sorted(os.listdir())
    with pytest.raises(InputError, match=cause):
        refuse_unwritable(path, ["problem.json"])
    assert sorted(os.listdir()) == before


def test_a_failed_write_leaves_the_old_file_and_no_draft(monkeypatch):
    def fill_the_disk(path, data):
        path.write_text(data[:1].decode())
        raise OSError(28, "No space left on device")

    before = sorted(os.listdir())
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match="No space"):
        write_whole("old.json", "new")
    assert Path("old.json").read_text() == "old"
    assert sorted(os.listdir()) == before


def test_a_link_and_its_files_mode_survive():
    os.chmod("problem.json", 0o640)
    write_whole("link.json", "new")
    assert Path("problem.json").read_text() == "new"
    assert stat.S_IMODE(os.stat("problem.json").st_mode) == 0o640


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        refuse_unwritable("pipe")
        write_whole("pipe", "new")
        assert reader.read() == "new"
