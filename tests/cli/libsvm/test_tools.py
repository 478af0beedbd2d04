"""Our three subcommands beside LIBSVM's own programs."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel

import widemargin
from widemargin.io import read_libsvm_model, write_libsvm_model

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs libsvm-tools")


def libsvm(words):
    return subprocess.run(words.split(), capture_output=True, text=True, check=True).stdout


def write_data(labels=None):
    """Overlapping classes that first appear in the given order. The test file has one more feature."""
    rng = np.random.default_rng(1)
    for name, n_rows, width in ("train", 120, 4), ("test", 200, 5):
        X = (rng.normal(size=(n_rows, width)) * (rng.random((n_rows, width)) < 0.8)).round(4)
        places = np.arange(n_rows) % len(labels or [0])
        X[np.arange(n_rows), places] += 1.5
        y = np.array(labels)[places] if labels else (X[:, 0] - X[:, 1] + rng.normal(0, 0.3, n_rows)).round(3)
        dump_svmlight_file(X, y, name, zero_based=False)


def assert_same_predictions(one, other, atol):
    (head, *rows), (other_head, *other_rows) = (Path(name).read_text().splitlines() for name in (one, other))
    if head.startswith("labels"):
        assert head == other_head
    else:
        rows, other_rows = [head, *rows], [other_head, *other_rows]
    np.testing.assert_allclose(np.loadtxt(rows), np.loadtxt(other_rows), atol=atol)


def assert_both_read(run, model, probability):
    assert run(f"svm-predict -b {probability} test {model} ours").out == libsvm(
        f"svm-predict -b {probability} test {model} theirs"
    )
    # Probabilities are printed to six digits.
    assert_same_predictions("ours", "theirs", atol=2e-6 if "labels" in Path("ours").read_text() else 1e-9)


CASES = [
    ("-s 0", (-1, 1)),
    ("-s 0 -t 0 -c 3 -w0 2", (0, 1)),
    ("-s 0 -t 1 -d 2 -r 1 -w-3 0.5", (7, -3, 5, 2)),
    ("-s 0 -c 30 -g 2", (7, -3, 5, 2)),
    ("-s 0 -c 9 -w1 3 -w2 0.5 -w1 2 -w+1 0.75 -c 0.5", (2, 1)),
    ("-s 1 -n 0.6", (2, 1)),
    ("-s 1 -n 0.6 -g 0", (3, 1, 2)),
    ("-s 2 -n 0.2", (1, -1)),
    ("-s 3 -p 0.2 -t 3 -g 0.02", None),
    ("-s 3 -p 0.2", None),
    ("-s 4 -c 2", None),
    ("-s 4 -c 0.01 -n 0.11", None),
]


@needs_libsvm
@pytest.mark.parametrize(("flags", "labels"), CASES)
def test_both_tools_train_the_same_model_and_read_each_others(run, flags, labels):
    write_data(labels)
    ours, theirs = run(f"svm-train {flags} -e 1e-7 train").out, libsvm(f"svm-train {flags} -e 1e-7 train reference")
    for figure in "obj", "rho", "nu", "C", "epsilon", "nSV", "nBSV":
        found, expected = (re.findall(rf"\b{figure} = ([-\d.]+)", text) for text in (ours, theirs))
        np.testing.assert_allclose(np.array(found, float), np.array(expected, float), rtol=1e-4, atol=1e-4)
    assert_both_read(run, "reference", 0)
    Path("theirs").rename("expected")
    assert_both_read(run, "train.model", 0)
    assert_same_predictions("ours", "expected", atol=1e-4)


@needs_libsvm
@pytest.mark.parametrize(("flags", "labels"), [case for case in CASES if "-s 2" not in case[0]])
def test_both_tools_read_each_others_probabilities(run, flags, labels):
    write_data(labels)
    assert run(f"svm-train {flags} -b 1 -q train").out == ""
    libsvm(f"svm-train {flags} -b 1 train reference")
    X, y = load_svmlight_file("test")
    quality = {}
    for model in "reference", "train.model":
        assert_both_read(run, model, 0)
        assert_both_read(run, model, 1)
        if labels is None:
            quality[model] = float(re.search(r"probA (.*)", Path(model).read_text())[1])
            continue
        estimator, header = read_libsvm_model(model, n_features=5), Path("theirs").read_text().split("\n")[0].split()
        theirs = np.loadtxt("theirs", skiprows=1)[:, [header.index(str(label)) for label in estimator.classes_]]
        # An estimator couples several classes exactly, where LIBSVM stops at an error of 0.005.
        np.testing.assert_allclose(estimator.predict_proba(X), theirs, atol=5e-3)
        quality[model] = -np.log(theirs[y[:, None] == estimator.classes_]).mean()
    # The two calibrate on different folds, so compare the held-out log loss, or the scale of the errors.
    assert quality["train.model"] == pytest.approx(quality["reference"], rel=0.1)


@needs_libsvm
@pytest.mark.parametrize(
    ("flags", "labels", "rho"),
    [
        ("-s 2 -n 1", (1, -1), "inf"),
        ("-s 2 -n 1 -t 0", (1, -1), "inf"),
        ("-s 1 -n 1", (2, 1), "nan"),
        ("-s 1 -n 1", (1, 2, 3), "nan"),
        ("-w1 0", (2, 1), "-inf"),
        ("-w2 0", (1, 2, 3), "-inf"),
    ],
)
def test_models_whose_rho_is_not_finite_predict_as_in_libsvm(run, flags, labels, rho):
    write_data(labels)
    libsvm(f"svm-train {flags} train reference")
    assert re.search(rf"^rho -?{rho}", Path("reference").read_text(), re.MULTILINE)
    assert_both_read(run, "reference", 0)
    widemargin.save(read_libsvm_model("reference", n_features=5), "model.wm")
    model, (X, _) = widemargin.load("model.wm"), load_svmlight_file("test")
    assert (model.predict(X) == np.loadtxt("theirs")).all()
    assert np.isfinite(model.decision_function(X)).all()


# Debian's LIBSVM is older than one-class probabilities. These figures are from LIBSVM 3.37, `-s 2 -b 1 -t 0 -n 0.47`.
ONE_CLASS_ROWS = "".join(f"1 1:{row * row}\n" for row in range(1, 24))
ONE_CLASS_MARKS = [
    -56029.16,
    -50233.04,
    -40572.84,
    -27048.56,
    -9660.2,
    5554.615,
    30671.135,
    65689.36,
    107952.735,
    165913.935,
]
ONE_CLASS_PROBABILITIES = {
    -5: "-1 0.001 0.999",
    10: "-1 0.1 0.9",
    100: "-1 0.4 0.6",
    130: "1 0.5 0.5",
    450: "1 0.9 0.1",
    600: "1 0.999 0.001",
}


def test_one_class_probabilities_are_those_of_libsvm(run):
    Path("train").write_text(ONE_CLASS_ROWS)
    Path("test").write_text("".join(f"1 1:{value}\n" for value in ONE_CLASS_PROBABILITIES))
    run("svm-train -s 2 -b 1 -t 0 -n 0.47 train")
    marks = re.search("prob_density_marks (.*)", Path("train.model").read_text())[1]
    np.testing.assert_allclose(np.array(marks.split(), float), ONE_CLASS_MARKS, rtol=1e-6, atol=1e-3)
    run("svm-predict -b 1 test train.model out")
    header, *rows = Path("out").read_text().splitlines()
    assert (header, rows) == ("label normal outlier", list(ONE_CLASS_PROBABILITIES.values()))
    assert "disabled in prediction" in run("svm-predict test train.model out").out


def test_one_class_probabilities_need_rows_on_each_side_or_on_the_boundary(run):
    write_data((1, -1))
    assert run("svm-train -s 2 -b 1 -n 0.02 train").err == ""  # Every support vector is on the boundary.
    run("svm-predict -b 1 test train.model out")
    predicted, normal, _ = np.loadtxt("out", skiprows=1).T
    assert normal[predicted == -1].max() < 0.5 <= normal[predicted == 1].min()
    assert "no probabilities" in run("svm-train -s 2 -b 1 -n 0.02 -t 0 train").err
    assert "does not support probability" in run("svm-predict -b 1 test train.model out", status=1).err


@pytest.mark.skipif(not shutil.which("svm-grid"), reason="needs libsvm-tools")
def test_libsvms_grid_search_runs_through_the_wrapper_in_the_docs(run, monkeypatch):
    write_data((1, 2))
    page = (Path(__file__).parents[3] / "docs" / "model-files.md").read_text()
    [wrapper] = [block for block in re.findall(r"```text\n(.*?)```", page, re.DOTALL) if "grid.py" in block]
    commands = wrapper.replace("python grid.py", "svm-grid -log2c 1,1,1 -log2g -1,-1,1").replace(".scaled", "")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    found = subprocess.run(["sh", "-ec", commands], capture_output=True, text=True, check=True, timeout=120).stdout
    C, gamma, accuracy = found.splitlines()[-1].split()
    assert (C, gamma) == ("2.0", "0.5")
    assert run("svm-train -c 2 -g 0.5 -v 5 train").out == f"Cross Validation Accuracy = {float(accuracy):g}%\n"


@needs_libsvm
def test_precomputed_kernels(run):
    write_data((2, 3, 1))
    (X, y), (X_test, y_test) = (load_svmlight_file(name, n_features=5) for name in ("train", "test"))
    order = np.random.default_rng(0).permutation(len(y))
    dump_svmlight_file(np.column_stack([order + 1, rbf_kernel(X[order], X)]), y[order], "train")
    dump_svmlight_file(np.column_stack([np.ones(len(y_test)), rbf_kernel(X_test, X)]), y_test, "test")
    run("svm-train -t 4 train")
    libsvm("svm-train -t 4 -e 1e-7 train reference")
    assert_both_read(run, "reference", 0)
    Path("theirs").rename("expected")
    assert_both_read(run, "train.model", 0)
    assert_same_predictions("ours", "expected", atol=0)


@needs_libsvm
@pytest.mark.parametrize("labels", [(5, 2), (3, 1, 2)])
@pytest.mark.parametrize("kind", ["SVC", "MaxMarginClassifier", "NuSVR", "OneClassSVM"])
def test_estimators_cross_over_in_python(run, kind, labels):
    write_data(labels)
    (X, y), (X_test, _) = (load_svmlight_file(name, n_features=5) for name in ("train", "test"))
    model = getattr(widemargin, kind)(kernel="rbf", gamma=1).fit(X.toarray(), y)
    write_libsvm_model(model, "model")
    libsvm("svm-predict test model theirs")
    np.testing.assert_allclose(np.loadtxt("theirs"), model.predict(X_test), atol=1e-9)
    widemargin.save(read_libsvm_model("model", n_features=5), "model.wm")
    np.testing.assert_allclose(widemargin.load("model.wm").predict(X_test), model.predict(X_test), atol=1e-9)


@needs_libsvm
@pytest.mark.parametrize("flags", ["", "-l 0", "-l -2 -u 5 -y 0 1"])
def test_scaling_matches_to_the_byte(run, flags):
    write_data()
    assert run(f"svm-scale {flags} -s ours train").out == libsvm(f"svm-scale {flags} -s theirs train")
    assert Path("ours").read_text() == Path("theirs").read_text()
    assert run("svm-scale -r theirs test").out == libsvm("svm-scale -r ours test")


def test_cross_validation_prints_its_result_lines_and_no_model(run):
    write_data((1, 2))
    assert 65 < float(re.fullmatch(r"Cross Validation Accuracy = ([\d.]+)%\n", run("svm-train -v 5 train").out)[1]) < 95
    lines = r"Cross Validation Mean squared error = [\d.]+\nCross Validation Squared correlation coefficient = [\d.]+\n"
    assert re.fullmatch(lines, run("svm-train -s 3 -v 3 train").out)
    assert not Path("train.model").exists()


@pytest.mark.parametrize(
    ("name", "scaled", "flags", "result"),
    [
        ("svmguide1", False, "", "66.925% (2677/4000)"),
        ("svmguide1", True, "", "96.15% (3846/4000)"),
        ("svmguide1", True, "-c 2 -g 2", "96.875% (3875/4000)"),
        ("svmguide3", False, "", "2.43902% (1/41)"),
        ("svmguide3", True, "", "12.1951% (5/41)"),
        ("svmguide3", True, "-c 128 -g 0.125", "87.8049% (36/41)"),
    ],
)
def test_the_practical_guides_figures(run, raw, name, scaled, flags, result):
    """Hsu, Chang and Lin, "A Practical Guide to Support Vector Classification", appendix A."""
    for source, flag, copy in (raw / name, "-s", "train"), (raw / f"{name}.t", "-r", "test"):
        Path(copy).write_text(run(f"svm-scale {flag} ranges", source).out if scaled else source.read_text())
    run(f"svm-train {flags} train")
    printed = run("svm-predict test train.model out").out
    # One test row lies 0.0002 on the wrong side of the exact boundary, so a fit to 0.001 may put it on either.
    # LIBSVM itself gives the second figure from -e 0.0005 down.
    allowed = [result, "96.125% (3845/4000)"] if result.startswith("96.15%") else [result]
    assert printed in [f"Accuracy = {figure} (classification)\n" for figure in allowed]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("svm-train -s 9 train", "-s takes a whole number from 0 to 4"),
        ("svm-train -x 1 train", "Unknown option -x"),
        ("svm-train -c much train", "-c takes a number"),
        ("svm-train train", "labels are 32-bit whole numbers"),
        ("svm-train -s 3 -t 4 train", "starts with 0:SERIAL"),
        ("svm-predict test train out", "not a LIBSVM model file"),
        ("svm-predict test", "give DATA MODEL OUTPUT"),
        ("svm-scale -r train test", "not a range file"),
        ("svm-scale -l 1 -u 0 train", "lower limit"),
    ],
)
def test_errors_name_their_cause(run, command, message):
    write_data()
    assert message in run(command, status=1).err


def test_an_estimators_error_uses_the_files_labels(run):
    write_data((7, 7, 7, 3))
    assert "classes 7 and 3" in run("svm-train -s 1 -n 0.9 train", status=1).err


def test_a_model_cut_short_is_refused(run):
    write_data((1, 2))
    run("svm-train train")
    text = Path("train.model").read_text()
    for cut in 20, 60, len(text) // 2, len(text) - 5:
        Path("cut").write_text(text[:cut])
        assert "cut short" in run("svm-predict test cut out", status=1).err


@pytest.mark.parametrize("degree", [0, 1, 6, 13, 2**31 - 1])
def test_any_degree_in_a_model_is_quick(tmp_path, degree):
    header = f"svm_type epsilon_svr\nkernel_type polynomial\ndegree {degree}\ngamma 1\ncoef0 0\n"
    (tmp_path / "model").write_text(header + "nr_class 2\ntotal_sv 1\nrho 0\nSV\n1 1:1 \n")
    values = np.array([-1, -0.5, 0.9, 1])
    np.testing.assert_allclose(read_libsvm_model(tmp_path / "model").predict(values[:, None]), values**degree)


def test_a_huge_index_in_a_model_costs_nothing(tmp_path):
    header = "svm_type epsilon_svr\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho 1\nSV\n"
    (tmp_path / "model").write_text(header + "2 1:1 2147483646:5 \n-1 3:4 \n")
    normal = read_libsvm_model(tmp_path / "model").coef_
    assert (normal.shape, normal.indices.tolist()) == ((1, 2147483646), [0, 2, 2147483645])
    assert normal.data.tolist() == [2, -4, 10]


@pytest.mark.parametrize(
    ("ranges", "message"),
    [("x\n-1 1\n1 -1e308 1e308\n", "overflows"), ("y\n0 1\n5 5\nx\n-1 1\n1 0 1\n", "single value 5")],
)
def test_scaling_that_has_no_answer_writes_nothing(run, ranges, message):
    Path("data").write_text("1 1:0.5\n")
    Path("ranges").write_text(ranges)
    outcome = run("svm-scale -r ranges data", status=1)
    assert (outcome.out, message in outcome.err) == ("", True)
