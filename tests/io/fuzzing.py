"""Seeded mutations of each kind of file that we parse, through the commands that read them.

A command must refuse with an error of ours, or agree with a plain reading of the file. For a long run:
`python -m tests.io.fuzzing FIRST LAST [KIND...]`.
"""

import csv
import functools
import io
import json
import math
import random
import re
import signal
import sys
import tempfile
import traceback
import tracemalloc
import warnings
import zipfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from itertools import combinations
from pathlib import Path

import numpy as np
import typer

from widemargin.cli import app
from widemargin.io import read_libsvm_model

SAVED = Path(__file__).parent / "saved" / "format-1"
MOST_BYTES, MOST_SECONDS = 200e6, 10
WORDS = (
    *(
        "",
        "0",
        "-1",
        "1",
        "2",
        "3",
        "0.5",
        "-0",
        "1e308",
        "-1e308",
        "1e-320",
        "1e999",
        "nan",
        "inf",
        "0x10",
        "1_0",
        "+1",
    ),
    *("2147483646", "2147483648", "100000000", "9" * 30, "1e5", "١", "²", "1,5", ":", "#", '"', "'", "\0", "\r", "\n"),
    *(
        " ",
        "\t",
        "\x0c",
        "\xa0",
        "\u2028",
        "\ufeff",
        ",",
        ";",
        "qid:1",
        "SV",
        "x",
        "y",
        "NA",
        "label",
        "sep=",
        "é" * 300,
    ),
)
VALUES = (
    None,
    True,
    0,
    -1,
    1,
    2,
    3,
    2**31,
    10**30,
    0.5,
    1e308,
    "",
    "linear",
    "precomputed",
    "poly",
    "number",
    [],
    [0],
    {},
)

DATA = "1 1:0.5 2:-1 4:3\n2 2:0.25 3:1e-2\n3 1:-2 4:1.5\n1 3:4\n2 1:1 2:1 3:1 4:1\n3 4:-0.75\n"
RANGES = "y\n0 1\n1 3\nx\n-1 1\n1 -2 1\n2 -1 1\n3 0 4\n4 -0.75 3\n"
VECTORS = "SV\n1 0.5 1:0.5 2:-1 \n-1 0.75 2:0.25 4:1 \n-0.5 -0.75 1:-2 3:1.5 \n"
CLASSES = (
    f"nr_class 3\ntotal_sv 3\nrho 0.13 -0.21 0.07\nlabel 2 1 3\nprobA -1 -2 -1\nprobB 0 0.1 0\nnr_sv 1 1 1\n{VECTORS}"
)
AMOUNTS = "nr_class 2\ntotal_sv 2\nrho 0.13\nSV\n1 1:0.5 2:-1 \n-1 2:0.25 4:1 \n"
MODELS = (
    f"svm_type c_svc\nkernel_type rbf\ngamma 0.3\n{CLASSES}",
    f"svm_type nu_svc\nkernel_type linear\n{CLASSES}",
    f"svm_type epsilon_svr\nkernel_type polynomial\ndegree 2\ngamma 0.3\ncoef0 1\n{AMOUNTS}",
    f"svm_type nu_svr\nkernel_type sigmoid\ngamma 0.3\ncoef0 1\n{AMOUNTS}",
)
TABLE = 'size,colour,"weight, kg",label\n' + "".join(
    f"{at * 7 % 11},{('red', 'blue')[at % 3 % 2]},{at * 1.25 % 4},{('no', 'yes')[at % 2]}\n" for at in range(12)
)


def mutated(text, rng, within=None):
    """One to three changes to words, lines or bytes. `within` limits them to that many characters at the start."""
    rest, text = (text[within:], text[:within]) if within else ("", text)
    for _ in range(rng.choice([1, 1, 2, 3])):
        parts = re.split(r"([\s:,])", text) if rng.random() < 0.75 else text.splitlines(keepends=True) or [""]
        at, other = rng.randrange(len(parts)), rng.choice(parts)
        parts[at] = rng.choice([rng.choice(WORDS)] * 4 + ["", other, parts[at] + other, parts[at] + rng.choice(WORDS)])
        text = "".join(parts)
    content = (text + rest).encode()
    return damaged(content, rng) if rng.random() < 0.1 else content


def damaged(content, rng):
    at = rng.randrange(len(content) + 1)
    return content[:at] + rng.choice([b"", *(rng.randbytes(size) + content[at + 1 :] for size in (0, 1, 1, 1, 2))])


@functools.cache
def _program():
    return typer.main.get_command(app)


def attempt(action):
    """The action's result, or None if our own code refused it."""
    try:
        with warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", UserWarning)
            return action()
    except ValueError as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        if "widemargin" not in Path(last.filename).parts or not last.line.startswith("raise"):
            raise
    return None


def command(words):
    def run():
        with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as out, redirect_stderr(io.StringIO()):
            _program().main(words.split(), standalone_mode=False)
        return out.detach().getvalue().decode()

    return attempt(run)


def text_of(name):
    content = Path(name).read_bytes()
    try:
        return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return re.sub(r"\r\n?", "\n", content.decode("cp1252"))


def plain_rows(text, n_heads=1):
    lines = [re.sub(r"\sqid:\d+", "", line.split("#")[0]).split() for line in text.split("\n")]
    return [
        (
            list(map(float, words[:n_heads])),
            {float(at): float(value) for at, value in (w.split(":") for w in words[n_heads:])},
        )
        for words in lines
        if words
    ]


def check_scaled(output, rows, limits, ranges, label_limits=None, label_range=None):
    def scaled(value, interval, target):
        low, high, lower, upper = map(np.longdouble, (*interval, *target))
        return lower if value == low else lower + (upper - lower) * (value - low) / (high - low)

    def close(found, wanted, target):
        return math.isfinite(found) and abs(found - wanted) <= 1e-5 * max(abs(wanted), *map(abs, target))

    for ([label], values), ([found_label], found) in zip(rows, plain_rows(output), strict=True):
        assert (
            close(found_label, scaled(label, label_range, label_limits), label_limits)
            if label_limits
            else found_label == label
        )
        assert set(found) <= set(ranges)
        for at, interval in ranges.items():
            assert interval[0] == interval[1] or close(
                found.get(at, 0), scaled(values.get(at, 0), interval, limits), limits
            )


def data_file(rng):
    Path("mutant").write_bytes(mutated(DATA, rng))
    Path("model").write_text(MODELS[0])
    command("svm-predict mutant model answers")
    command(rng.choice(["svm-train mutant made", "svm-train -s 3 mutant made", "train mutant --no-tune -o made"]))
    if (output := command("svm-scale mutant")) is not None:
        rows = plain_rows(text_of("mutant"))
        columns = {at: [values.get(at, 0) for _, values in rows] for _, used in rows for at in used}
        check_scaled(output, rows, (-1, 1), {at: (min(column), max(column)) for at, column in columns.items()})


def range_file(rng):
    Path("mutant").write_bytes(mutated(RANGES, rng))
    Path("data").write_text(DATA)
    if (output := command("svm-scale -r mutant data")) is not None:
        labels, features = ([*map(float, part.replace("y", "").split())] for part in text_of("mutant").split("x"))
        ranges = {at: (low, high) for at, low, high in np.reshape(features[2:], (-1, 3))}
        check_scaled(output, plain_rows(DATA), features[:2], ranges, labels[:2], labels[2:])


def plain_answer(header, vectors, row):
    """What LIBSVM's documentation says that the model answers, or None if rounding may decide."""
    numbers = {
        name: list(map(np.longdouble, words)) for name, words in header.items() if name in ("rho", "label", "nr_sv")
    }
    gamma, coef0, degree = (lambda name=name: np.longdouble(header[name][0]) for name in ("gamma", "coef0", "degree"))
    values = []
    for _, vector in vectors:
        x, z = np.array([[row.get(at, 0), vector.get(at, 0)] for at in row | vector], np.longdouble).T
        kernels = {
            "linear": lambda x, z: x @ z,
            "polynomial": lambda x, z: (gamma() * (x @ z) + coef0()) ** degree(),
            "sigmoid": lambda x, z: np.tanh(gamma() * (x @ z) + coef0()),
            "rbf": lambda x, z: np.exp(-gamma() * ((x - z) @ (x - z))),
        }
        values.append(kernels[header["kernel_type"][0]](x, z))
    terms = np.array([heads for heads, _ in vectors]) * np.array(values)[:, None]
    if header["svm_type"][0].endswith("svr"):
        return terms.sum() - numbers["rho"][0] if np.abs(terms).max() < 1e6 else None
    owners, votes = (
        np.repeat(range(len(numbers["label"])), list(map(int, numbers["nr_sv"]))),
        [0] * len(numbers["label"]),
    )
    for (i, j), rho in zip(combinations(range(len(votes)), 2), numbers["rho"], strict=True):
        score = terms[owners == i, j - 1].sum() + terms[owners == j, i].sum() - rho
        if abs(score) < 1e-9 * (1 + np.abs(terms).max()):
            return None
        votes[i if score > 0 else j] += 1
    return numbers["label"][np.argmax(votes)]


def libsvm_model(rng):
    Path("mutant").write_bytes(mutated(rng.choice(MODELS), rng))
    Path("data").write_text(DATA)
    attempt(lambda: read_libsvm_model("mutant"))
    if command("svm-predict -b 1 data mutant answers") is not None:
        assert "nan" not in Path("answers").read_text()
    if command("svm-predict data mutant answers") is not None:
        top, bottom = re.split(r"\n\s*SV\s*\n", text_of("mutant"))
        header = {words[0]: words[1:] for words in map(str.split, top.split("\n")) if words}
        vectors = plain_rows(bottom, int(float(header["nr_class"][0])) - 1)
        for (_, row), found in zip(plain_rows(DATA), Path("answers").read_text().split(), strict=True):
            with np.errstate(all="ignore"):
                wanted = plain_answer(header, vectors, row)
            assert wanted is None or math.isclose(float(found), wanted, rel_tol=1e-6, abs_tol=1e-6), (found, wanted)


def table_header(rng):
    """Only the header and the first row change, so every later row must keep its prediction."""
    Path("clean").write_text(TABLE)
    if not Path("table.wm").exists():
        command("train clean --target label --no-tune -o table.wm")
    Path("mutant").write_bytes(mutated(TABLE, rng, within=TABLE.index("\n", TABLE.index("\n") + 1)))
    command("train mutant --target label --no-tune -o made")
    if (output := command("predict table.wm mutant --scores")) is not None:
        header = next(csv.reader(io.StringIO(text_of("mutant"))), [])
        if header[:3] == ["size", "colour", "weight, kg"] and text_of("mutant").endswith(
            TABLE[TABLE.index("7,blue") :]
        ):
            assert output.splitlines()[-11:] == command("predict table.wm clean --scores").splitlines()[-11:]


def _places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from _places(child)


def _edited_member(name, content, rng):
    if name.endswith(".json"):
        places = list(_places(document := json.loads(content)))
        (node, key), (other, other_key) = rng.choice(places), rng.choice(places)
        node[key] = rng.choice(VALUES) if rng.random() < 0.7 else json.loads(json.dumps(other[other_key]))
        if rng.random() < 0.15:
            del node[key]
        return json.dumps(document)
    if rng.random() < 0.3:
        return re.sub(rb"\(\d+,", rng.choice([b"(999999999,", b"(-1,", b"(0,"]), content, count=1).replace(
            b" " * 8 + b"\n", b"\n"
        )
    array, stream = np.load(io.BytesIO(content)), io.BytesIO()
    if array.size and array.dtype.kind in "if":
        array.flat[rng.randrange(array.size)] = rng.choice([0, -1, 1, 2**31 - 1])
    np.save(stream, rng.choice([array, array, array.T, array[:-1], array[None], array.astype(str), array[::-1]]))
    return stream.getvalue()


def model_file(rng):
    """Damage must be noticed. An edit with a right checksum may give another model, but never a crash."""
    original = rng.choice(sorted(SAVED.glob("*.wm")))
    Path("data").write_text("a,b,c\n1,2,3\n" if rng.random() < 0.5 else DATA)
    if rng.random() < 0.3:
        Path("mutant").write_bytes(damaged(original.read_bytes(), rng))
        if command("inspect mutant") is not None:
            with zipfile.ZipFile("mutant") as found, zipfile.ZipFile(original) as wanted:
                assert all(found.read(name) == wanted.read(name) for name in wanted.namelist())
        return
    with zipfile.ZipFile(original) as source, zipfile.ZipFile("mutant", "w") as archive:
        chosen = "model.json" if rng.random() < 0.7 else rng.choice(source.namelist())
        for name in source.namelist():
            archive.writestr(
                name, _edited_member(name, source.read(name), rng) if name == chosen else source.read(name)
            )
    for words in "inspect mutant", "inspect mutant --json", "predict mutant data --scores", "predict mutant data":
        command(words)


KINDS = {kind.__name__: kind for kind in (data_file, range_file, libsvm_model, table_header, model_file)}


def check(kind, seed):
    """Try one mutant, in the current folder."""
    tracemalloc.start()
    try:
        KINDS[kind](random.Random(seed))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < MOST_BYTES, f"{peak / 1e6:.0f} MB"


def _give_up(*where):
    raise TimeoutError("it seems to hang")


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, _give_up)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for kind in sys.argv[3:] or KINDS:
            for seed in range(int(sys.argv[1]), int(sys.argv[2])):
                signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
                try:
                    check(kind, seed)
                except Exception as error:
                    last = traceback.extract_tb(error.__traceback__)[-1]
                    print(kind, seed, f"{Path(last.filename).name}:{last.lineno}", repr(error)[:150])
