"""Every row is accounted for, every output is whole, and advice in an error works."""

import gzip
import io
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import widemargin
from widemargin.cli.commands import predict

N = 120
FIXED = "--target y --C 10 --gamma 0.3 -o model.wm"


@pytest.fixture
def frame(run):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 3)).round(3), columns=list("abc"))
    frame["y"] = np.where(frame.a > 0, "yes", "no")
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def trained(run, frame):
    run(f"train data.csv {FIXED}")
    return frame


def python(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(Path(widemargin.__file__).parents[1])}
    return subprocess.Popen([sys.executable, *arguments], env=environment, **options)


@pytest.mark.parametrize(
    ("row", "options"),
    [("-,-,-", ""), ("-,,none", ""), ("(1.5),(2),$3", ""), ("unknown,unknown,unknown", "--missing unknown")],
)
@pytest.mark.parametrize("header", ["a,b,c\n", ""])
def test_a_first_row_with_any_content_is_predicted(run, trained, header, row, options):
    Path("new.csv").write_text(f"{header}{row}\n" + "1,2,3\n4,5,6\n" * 3)
    outcome = run(f"predict model.wm new.csv {options}" + ("" if header else " --header-line 0"))
    assert (len(outcome.out.split()), "skipped" in outcome.err) == (8, False)


def test_a_first_row_of_dashes_makes_no_class(run, frame):
    Path("units.csv").write_text(Path("data.csv").read_text().replace("\n", "\n-,-,-,-\n", 1))
    outcome = run(f"train units.csv {FIXED} --json")
    assert (outcome.json()["classes"], "skipped line 2" in outcome.err) == (["no", "yes"], True)


def test_every_skipped_line_is_named(run, trained):
    Path("new.csv").write_text("Title\nSubtitle\na,b,c\n,,\ncm,kg,-\n1,2,3\n\n\n4,5,6\n7,8,9\n,,\n")
    outcome = run("predict model.wm new.csv")
    assert len(outcome.out.split()) == 4
    for note in "lines 1-2, above the header", "line 5, which holds units", "4 blank rows, on lines 4, 7-8, 11":
        assert f"skipped {note}" in outcome.err
    Path("rows.svm").write_text("1 1:1\n1 1:2\n\n2 1:3\n2 1:4\n")
    assert "skipped 1 blank row, on line 3" in run("train rows.svm --no-tune").err


@pytest.mark.parametrize("data", ["new.csv", "new.xlsx"])
def test_a_column_of_spreadsheet_errors_is_refused(run, trained, data):
    broken = trained.assign(b="#REF!")
    (broken.to_csv if data.endswith("csv") else broken.to_excel)(data, index=False)
    for command in (
        f"predict model.wm {data} -o out.csv",
        f"evaluate model.wm {data}",
        f"train data.csv {FIXED} --test {data}",
    ):
        assert "2: column 'b' holds #REF! and no value" in run(command, status=1).err
    assert not Path("out.csv").exists()
    assert run(f"evaluate model.wm {data} --missing #REF! --json").json()["score"] > 0.9


def test_new_blanks_get_a_note(run, trained):
    trained.assign(b=[0, "#REF!", "", *trained.b[3:]]).to_csv("new.csv", index=False)
    note = "Column 'b' had no blanks in training, and is blank in 2 of 120 rows; the first is new.csv, line 3."
    assert note in run("predict model.wm new.csv").err


def test_an_output_is_what_its_name_says(run, trained):
    text = run("predict model.wm data.csv --scores").out
    expected = pd.read_csv(io.StringIO(text))
    for name in "out.parquet", "out.tsv", "out.csv.gz", "out.tsv.xz", "out.bz2":
        run("predict model.wm data.csv --scores -o", name)
        found = pd.read_parquet(name) if "parquet" in name else pd.read_csv(name, sep="\t" if "tsv" in name else ",")
        pd.testing.assert_frame_equal(found, expected)
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).decode() == text
    assert b"partial" not in Path("out.csv.gz").read_bytes()
    for name in "out.xlsx", "out.json.gz", "out.zip":
        assert "Name a .csv file" in run("predict model.wm data.csv -o", name, status=1).err
        assert not Path(name).exists()
    assert "not compressed" in run("train data.csv --target y -o model.wm.gz", status=2).err


def test_scores_of_many_classes_take_bounded_memory(run, monkeypatch):
    x = np.repeat(np.arange(40.0), 2)[:, None]
    widemargin.save(model := widemargin.SVC(gamma=1).fit(x, x.ravel().astype(int)), "model.wm")
    monkeypatch.setattr(predict, "_VALUES_IN_A_BATCH", 2**18)
    peaks = []
    for n_rows in 200, 500, 4000:  # The first run also loads the compiled code.
        np.savetxt("rows.csv", rows := np.linspace(0, 39, n_rows)[:, None], "%.17g")
        tracemalloc.start()
        run("predict model.wm rows.csv --scores -o out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 1:], model.decision_function(rows), atol=1e-6)
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_report_that_fails_leaves_the_old_model(run, frame):
    Path("model.wm").write_text("old")
    assert "No space left" in run(f"train data.csv {FIXED} --report /dev/full", status=1).err
    assert (Path("model.wm").read_text(), len(list(Path().iterdir()))) == ("old", 2)


def test_standard_input_is_not_overwritten(run, trained, monkeypatch):
    before = Path("data.csv").read_bytes()
    with Path("data.csv").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert "one of the inputs" in run("predict model.wm - -o data.csv", status=1).err
        assert len(run("predict model.wm -").out.split()) == N + 1
    assert Path("data.csv").read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_termination_leaves_no_hidden_file(tmp_path):
    program = "import time\nfrom widemargin.io.files import replacing\nwith replacing('out'):\n    time.sleep(60)"
    with python("-c", program, cwd=tmp_path) as process:
        while process.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.01)
        process.terminate()
    assert (process.returncode, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [])


def test_without_lzma_only_xz_files_fail(frame):
    frame.to_csv("data.csv.xz", index=False)
    frame.to_csv("data.csv.gz", index=False)
    program = f"""
import contextlib, sys
sys.modules.pop("lzma", None)
sys.modules["_lzma"] = None
from widemargin.cli import main
for words in "train data.csv.gz {FIXED}", "predict model.wm data.csv -o out.csv", "predict model.wm data.csv.xz":
    with contextlib.suppress(SystemExit):
        main(words.split())
"""
    with python("-c", program, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        messages = process.stderr.read()
    assert "Wrote 120 predictions to out.csv.\nerror: data.csv.xz: this Python was built without .xz" in messages


def test_the_same_training_gives_the_same_file(run, frame):
    for name in "first", "second":
        run(f"train data.csv --target y -o {name}.wm")
    assert Path("first.wm").read_bytes() == Path("second.wm").read_bytes()


def test_a_binary_file_is_not_a_table(run):
    np.savez("data.npz", X=np.eye(9))
    np.save("data.npy", np.eye(9))
    pd.DataFrame({"x": np.arange(200), "y": ["a", "b"] * 100}).to_pickle("data.pickle")
    for name in "data.npz", "data.npy", "data.pickle":
        message = run(f"train {name} --target y", status=1).err
        assert ("is not a table" in message, "--encoding" in message) == (True, False)


def as_csv(frame, **options):
    return frame.to_csv(index=False, **options).encode()


def with_first(frame, **cells):
    return frame.assign(**{name: [cell, *frame[name][1:]] for name, cell in cells.items()})


# For each fault: the file, the advice that its error gives, and the options that follow that advice.
ADVICE = {
    "a stray word": (lambda f: as_csv(with_first(f, a="unknown")), "--missing", ["--missing", "unknown"]),
    "infinity": (lambda f: as_csv(with_first(f, a="inf")), "--missing", ["--missing", "inf"]),
    "a word among codes": (
        lambda f: as_csv(with_first(f.assign(a=np.ceil(f.a)), a="other")),
        "--categorical",
        ["--categorical", "a"],
    ),
    "a word among class numbers": (
        lambda f: as_csv(with_first(f.assign(y=np.sign(f.a) * 1.5 + (f.a > 1)), y="other")),
        "--task classification",
        ["--task", "classification"],
    ),
    "a comma of two meanings": (
        lambda f: as_csv(f.assign(a=f.a / 9 + 2)[["a", "y"]], sep=";", decimal=",", float_format="%.3f"),
        "--decimal ,",
        ["--decimal", ","],
    ),
    "another encoding": (
        lambda f: f.replace({"yes": "はい、あ", "no": "いいえ"}).to_csv(index=False).encode("shift_jis"),
        "--encoding",
        ["--encoding", "shift_jis"],
    ),
    "another separator": (lambda f: as_csv(f, sep="~"), "--separator", ["--separator", "~"]),
    "a stray quote": (
        lambda f: as_csv(f[["a", "y"]]).replace(b",no", b',"no', 1),
        "--quote none",
        ["--quote", "none"],
    ),
    "NA as a class": (lambda f: as_csv(f.replace({"yes": "NA", "no": "EU"})), '--missing ""', ["--missing", ""]),
    "a numbering": (
        lambda f: as_csv(f.sort_values("y").assign(specimen=range(N))),
        "--drop 'specimen'",
        ["--drop", "specimen"],
    ),
    "only dates": (
        lambda f: as_csv(f[["y"]].assign(on=pd.Timestamp("2024-06-01") + pd.to_timedelta(np.ceil(30 * f.a), "D"))),
        "--keep",
        ["--keep", "on"],
    ),
}


@pytest.mark.parametrize("fault", ADVICE)
def test_advice_leads_to_a_good_model(run, frame, fault):
    write, advice, options = ADVICE[fault]
    Path("faulty.csv").write_bytes(write(frame))
    assert advice in run(f"train faulty.csv {FIXED}", status=1).err
    facts = run(f"train faulty.csv {FIXED} --json", *options).json()
    assert (facts["rows"], facts["cv_score"] > 0.8) == (N, True)


def test_advice_on_the_task_and_the_header_leads_to_a_good_model(run, trained):
    trained.to_csv("bare.csv", index=False, header=False)
    assert "--header-line 0" in run("evaluate model.wm bare.csv", status=1).err
    assert run("evaluate model.wm bare.csv --header-line 0 --json").json()["score"] > 0.9
    trained.assign(y=trained.a).to_csv("amounts.csv", index=False)
    assert "--task regression" in run(f"train amounts.csv {FIXED} --task classification", status=1).err
    assert run(f"train amounts.csv {FIXED} --task regression --json").json()["cv"]["r2"] > 0.9
    trained.assign(y="same").to_csv("normal.csv", index=False)
    assert "--one-class" in run(f"train normal.csv {FIXED}", status=1).err
    assert run("train normal.csv --target y --one-class --test normal.csv --json").json()["test_score"] >= 0.95


@pytest.mark.parametrize(
    ("change", "harmful"),
    [
        (lambda f: with_first(f, a="unknown"), "--categorical"),
        (lambda f: with_first(f.assign(y=f.a), y="unknown"), "--task"),
        (lambda f: f.assign(y=[f"name{row}" for row in range(N)]), "--task"),
        (lambda f: f[["y"]].assign(text=[f"said {row} things" for row in range(N)]), "--keep"),
    ],
)
def test_advice_that_would_give_a_useless_model_is_not_given(run, frame, change, harmful):
    change(frame).to_csv("faulty.csv", index=False)
    assert harmful not in run(f"train faulty.csv {FIXED}", status=1).err
