import csv
import io
import os
import stat

import numpy as np
import pytest

from widemargin.io.files import check_writable, replacing
from widemargin.io.tabular.predictions import label_cells, number_cells, write_header, write_rows


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "model").write_text("old")

    def interrupted():
        with replacing(path) as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and modes")
def test_replacing_keeps_links_and_modes(tmp_path):
    (path := tmp_path / "model").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as stream:
        stream.write(b"new")
    assert (link.is_symlink(), path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (True, "new", 0o600)


def test_outputs_that_cannot_be_written_are_refused(tmp_path):
    (data := tmp_path / "data").touch()
    with pytest.raises(ValueError, match="one of the inputs"):
        check_writable(tmp_path / "." / "data", None, data)
    with pytest.raises(OSError, match="does not exist"):
        check_writable(tmp_path / "absent" / "model")
    with pytest.raises(OSError, match="is a folder"):
        check_writable(tmp_path)


def test_formulas_stay_text_and_numbers_stay_numbers():
    labels = ["=1+2", "@SUM(A1)", "-2+3", "+cmd", "-1", "+1", "-", 'a,"b"', "x;=1", "é"]
    values, stream = np.linspace(-1, 1, len(labels)) / 3, io.BytesIO()
    write_header(stream, ["prediction", "score"])
    write_rows(stream, [label_cells(labels, np.arange(len(labels))), number_cells(values)])
    _, *rows = csv.reader(io.StringIO(stream.getvalue().decode()))
    assert [row[0] for row in rows] == ["'" + label for label in labels[:4]] + labels[4:]
    assert [float(row[1]) for row in rows] == values.tolist()
    assert b'"x;=1"' in stream.getvalue()
