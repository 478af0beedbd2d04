import json
import re
import subprocess
import sys
from pathlib import Path

from widemargin.runtime import jit

AUDIT = Path(__file__).with_name("warmup_audit.py")


def test_warmup_leaves_nothing_to_compile():
    found = json.loads(subprocess.check_output([sys.executable, AUDIT], text=True))
    assert found["reached"] > 40
    # Only a cluster can reach the functions for shards.
    never_called = [name for name in found["never called"] if not re.search("shard|cluster", name)]
    assert (never_called, found["compiled later"]) == ([], []), "add a fit that needs these to cli/warmup_fits.py"


def test_warmup_refuses_to_compile_what_it_cannot_keep(run, monkeypatch):
    monkeypatch.setattr(jit, "_is_writable", lambda folder: False)
    assert "NUMBA_CACHE_DIR" in run("warmup", status=1).err
