import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from widemargin.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more, status=0):
        with pytest.raises(SystemExit) as ending:
            main([*words.split(), *map(str, more)])
        outcome = Outcome(ending.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def raw():
    folder = Path(__file__).parents[3] / "shared" / "data" / "raw"
    if not folder.is_dir():
        pytest.skip("needs ../shared")
    return folder
