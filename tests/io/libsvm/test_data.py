import re

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from widemargin.io import files
from widemargin.io.libsvm.data import is_libsvm, read_libsvm_data


@pytest.mark.parametrize("block_bytes", [300, 2**20])
def test_reads_what_scikit_learn_reads(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(files, "_BLOCK_BYTES", block_bytes)
    rng = np.random.default_rng(0)
    X = sparse.random_array((80, 30), density=0.1, rng=rng) * 1e-3
    dump_svmlight_file(X, rng.normal(size=80), path := str(tmp_path / "data"), comment="notes", query_id=np.arange(80))
    table, labels = read_libsvm_data(path)
    expected, expected_labels = load_svmlight_file(path, zero_based=True)
    np.testing.assert_array_equal(table.matrix.toarray(), expected.toarray())
    np.testing.assert_array_equal(labels, expected_labels)


def test_loose_spacing_and_order(tmp_path):
    (path := tmp_path / "data").write_bytes(b"\xef\xbb\xbf+1  3:+.5\t1:1E2 \r\n\r\n-1\r\n 2 2:-4")
    table, labels = read_libsvm_data(path)
    assert table.matrix.toarray().tolist() == [[0, 100, 0, 0.5], [0, 0, 0, 0], [0, 0, -4, 0]]
    assert (labels.tolist(), table.labels.lines.tolist()) == ([1, -1, 2], [1, 3, 4])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2", "'2' is not an index:value pair"),
        ("1 2:3:4", "'2:3:4' is not an index:value pair"),
        ("1 2:", "the value '' is not a finite number"),
        ("1 2:nan", "the value 'nan' is not a finite number"),
        ("1 2:0,5", "the value '0,5' is not a finite number"),
        ("1 -2:1", "the index '-2' is not a whole number"),
        ("1 9999999999:1", "the index '9999999999' is not a whole number"),
        ("1 2:1 2:1", "the index '2' occurs twice"),
        ("1,2 2:1", "the label '1,2' is not a finite number"),
    ],
)
def test_faults_name_their_line(tmp_path, line, message):
    (path := tmp_path / "data").write_text(f"1 1:1 2:1\n\n{line}\n1 2:1\n")
    with pytest.raises(ValueError, match=re.escape(f"line 3: {message}")):
        read_libsvm_data(path)


def test_tells_the_format_from_tables():
    assert all(map(is_libsvm, ["# notes\n1\n-1 4:2\n", "1:0.5 2:1\n", "spam 7:1\n"]))
    assert not any(map(is_libsvm, ["a,b\n1,2\n", "12:30,5\n", "1\n2\n", "2024-01-02 12:30 ,5\n", "1\t12:30\t5\tyes\n"]))
