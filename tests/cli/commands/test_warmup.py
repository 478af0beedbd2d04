import json
import re
import subprocess
import sys

from widemargin.runtime import jit

# In a process of its own, where nothing else has been compiled. Code that is loaded from the cache brings the
# functions that it calls with it, so those are found by name.
SCRIPT = """
import gc, importlib, json, warnings
from pathlib import Path
import numpy as np
from numba.core.dispatcher import Dispatcher
from scipy import sparse
import widemargin as wm
from widemargin.cli import app

app(["warmup", "--jobs", "1"], standalone_mode=False)
for path in Path(wm.__file__).parent.rglob("*.py"):
    if "\\n@jit" in path.read_text(encoding="utf-8"):
        importlib.import_module(".".join(path.relative_to(Path(wm.__file__).parents[1]).with_suffix("").parts))
compiled = [item for item in gc.get_objects() if type(item).__base__ is Dispatcher]
ours = {item: len(item.signatures) for item in compiled if item.py_func.__module__.startswith("widemargin.")}
reached = [item for item in ours if item.signatures]
for item in reached:
    names, scope = item.py_func.__code__.co_names, item.py_func.__globals__
    found = [scope[name] for name in names if name in scope]
    found += [getattr(module, name, None) for module in found if type(module) is type(wm) for name in names]
    reached += [other for other in ours if other not in reached and any(other is value for value in found)]

warnings.simplefilter("ignore")
random = np.random.default_rng(1)
X, y = random.normal(size=(900, 7)), random.integers(4, size=900)
X.flags.writeable = False
for rows in X, np.asfortranarray(X, np.float32), sparse.csc_matrix(X), (5 * X).astype(int):
    for model in wm.NuSVC(nu=0.3, kernel="poly"), wm.SVR(gamma=1), wm.SVCCV(Cs=[1, 2], gammas=[1]), wm.LinearSVC(C=3):
        model.fit(rows, y, sample_weight=1 + y).predict(rows)

def name(item):
    return f"{item.py_func.__module__}.{item.py_func.__name__}"

missed = [name(item) for item in ours if item not in reached and not item.targetoptions.get("forceinline")]
print(json.dumps([len(reached), missed, [name(item) for item in ours if len(item.signatures) > ours[item]]]))
"""


def test_warmup_leaves_nothing_to_compile():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    n_reached, never_called, compiled_later = json.loads(output)
    assert n_reached > 40
    never_called = [name for name in never_called if not re.search("shard|cluster", name)]  # These need a cluster.
    assert (never_called, compiled_later) == ([], []), "add a fit that needs these to cli/warmup_fits.py"


def test_warmup_refuses_to_compile_what_it_cannot_keep(run, monkeypatch):
    monkeypatch.setattr(jit, "_is_writable", lambda folder: False)
    assert "NUMBA_CACHE_DIR" in run("warmup", status=1).err
