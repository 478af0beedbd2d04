import os
import shutil
import subprocess
import sys

import pytest

from widemargin.runtime import collector, jit, sources

HEADER = "from widemargin.runtime.jit import jit\n"
# Root may write anywhere, so a folder is made read-only by refusing files in it.
SCRIPT = """
import os, sys
def refuse(event, arguments):
    writes = event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and str(arguments[0]).startswith(tuple(sys.argv[1:])):
        raise PermissionError(13, "read-only")
sys.addaudithook(refuse)
from widemargin.inner.user import get
print(get()[0], "loaded" if get.stats.cache_hits else "compiled")
"""


class Install:
    def __init__(self, root):
        self.package, self.home = root / "widemargin", root / "home"
        for name in "runtime", "inner":
            (self.package / name).mkdir(parents=True)
        (self.package / "__init__.py").touch()
        (self.package / "inner" / "__init__.py").write_text("from .helper import value\n")
        for module in jit, collector, sources:
            shutil.copy(module.__file__, self.package / "runtime")
        self.write("helper", "@jit\ndef value():\n    return 1\n")
        self.write_user("from widemargin.inner.helper import value", "value")

    def write(self, module, text):
        (self.package / "inner" / f"{module}.py").write_text(HEADER + text)

    def write_user(self, statement, name):
        self.write("user", f"import numpy\n{statement}\n@jit\ndef get():\n    return numpy.full(1, {name}())\n")

    def run(self, *read_only):
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        environment |= {"PYTHONPATH": str(self.package.parent), "PYTHONDONTWRITEBYTECODE": "1"}
        environment |= {"HOME": str(self.home), "XDG_CACHE_HOME": str(self.home)}
        command = [sys.executable, "-c", SCRIPT, *map(str, read_only)]
        return subprocess.check_output(command, env=environment, text=True).strip()

    def files(self):
        return sorted(self.package.rglob("*.nbc"))


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


@pytest.mark.parametrize(
    "use",
    [("from widemargin.inner.helper import value", "value"), ("from . import value", "value")],
)
def test_an_upgrade_of_a_helper_replaces_the_compiled_code(install, use):
    install.write_user(*use)
    assert [install.run(), install.run()] == ["1 compiled", "1 loaded"]
    before = install.files()
    before[0].with_name("removed.function-12.py311.0123456789abcdef0123.nbc").touch()
    install.write("helper", "@jit\ndef value():\n    return 2\n")
    assert install.run() == "2 compiled"
    assert len(install.files()) == len(before)
    assert not set(install.files()) & set(before)


def test_damaged_files_are_compiled_again(install):
    install.run()
    helper, user = install.files()
    helper.write_bytes(helper.read_bytes()[:500])
    content = bytearray(user.read_bytes())
    content[len(content) // 2] ^= 1
    user.write_bytes(content)
    assert [install.run(), install.run()] == ["1 compiled", "1 loaded"]


def test_a_read_only_install_is_read_and_the_home_folder_takes_what_it_lacks(install):
    install.run()
    assert install.run(install.package, install.home) == "1 loaded"
    install.files()[1].unlink()
    assert install.run(install.package, install.home) == "1 compiled"
    assert [install.run(install.package), install.run(install.package)] == ["1 compiled", "1 loaded"]
    assert len(install.files()) == 1
