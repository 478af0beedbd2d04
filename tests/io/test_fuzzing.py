import pytest

from tests.io import fuzzing


@pytest.mark.parametrize("kind", fuzzing.KINDS)
def test_mutated_files_are_refused_or_read_rightly(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(25):
        fuzzing.check(kind, seed)
