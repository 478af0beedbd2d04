"""Text tables as other programs write them."""

import csv
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from widemargin.io import files
from widemargin.io.data import Dialect, read_table
from widemargin.io.tabular.header import Expected
from widemargin.tables.cells import read_number_columns


@pytest.fixture
def read(tmp_path):
    def read(text, *names, has_header=None, **dialect):
        (path := tmp_path / "data").write_text(text, encoding="utf-8")
        return read_table(path, Dialect(**dialect), Expected(names, has_header))

    return read


def rows_of(table):
    return [list(row) for row in zip(*(column.to_pylist() for column in table.columns), strict=True)]


def lines_of(rows, separator):
    return "".join(separator.join(row) + "\n" for row in rows)


def reviews(**texts):
    return [[str(row), texts.get(f"row{row}", f"film {row}, good"), "ab"[row % 2]] for row in range(400)]


@pytest.mark.parametrize(
    "texts",
    [
        {"row10": '"Great film', "row35": '"Dull'},
        {"row310": '"Great film', "row335": '"Dull'},
        {"row10": '"Great film', "row335": 'a disc of 5"'},
        {"row398": '"Great film', "row399": 'the end"'},
        {"row200": '"Great film'},
    ],
    ids=" ".join,
)
def test_stray_quotes_in_a_tsv_are_text(read, texts):
    rows = reviews(**texts)
    assert rows_of(read(lines_of([["n", "text", "y"], *rows], "\t"))) == rows


@pytest.mark.parametrize("closing", ['"Dull', 'the end"'])
def test_stray_quotes_past_the_first_block_stop_the_reading(read, monkeypatch, closing):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 1000)
    rows = reviews(row310='"Great film', row335=closing)
    text = lines_of([["n", "text", "y"], *rows], "\t")
    with pytest.raises(
        ValueError, match=r"line 312: a quote opens here and takes in the lines up to 337.*--quote none"
    ):
        read(text)
    assert rows_of(read(text, quote="")) == rows
    assert len(read(text, quote='"')) == 375


@pytest.mark.parametrize("row", [3, 300])
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"say \"hi\", twice"', 'say "hi", twice'),
        (r'"5\" disc, C:\\ \N"', r'5" disc, C:\ \N'),
        ("'New York, NY'", "New York, NY"),
        (r"'it\'s, so'", "it's, so"),
        (r'"C:\a,b\"', "C:\\a,b\\"),
        ('"Hi, there\nand bye"', "Hi, there\nand bye"),
        ("'s-Hertogenbosch", "'s-Hertogenbosch"),
        ('5" disc', '5" disc'),
    ],
)
def test_ways_to_quote(read, row, written, meant):
    rows = [[str(at), written if at == row else "plain", "ab"[at % 2]] for at in range(400)]
    table = read(lines_of([["n", "text", "y"], *rows], ","))
    rows[row][1] = meant
    assert rows_of(table) == rows


@pytest.mark.parametrize("early", ["'quoted'", '5" disc'])
def test_an_early_quote_in_the_text_does_not_hide_later_quoting(read, early):
    table = read("n,text,y\n" + f"0,{early},a\n" + "1,plain,b\n" * 100 + '2,"Köln, Süd",a\n')
    assert table.columns[1].unique().to_pylist() == [early, "plain", "Köln, Süd"]


def test_prose_of_several_lines_is_one_cell(read):
    assert rows_of(read('text,y\nplain,a\n"Hi, there\nand bye",b\nmore,a\n'))[1] == ["Hi, there\nand bye", "b"]


def test_stray_quotes_in_two_columns_lose_no_row(read):
    text = 'y,text\na,"Great\n' + "b,plain\n" * 9 + 'a,a disc of 5"\n'
    with pytest.raises(ValueError, match="line 2: a quote opens here and takes in the lines up to 12"):
        read(text)
    assert len(read(text, quote="")) == 11


def test_decimal_commas_between_spaces(read):
    table = read("5,4 3,7 1,5 0,2 setosa\n7 3,2 4,7 1,4 versicolor\n" * 5, has_header=False)
    numbers = read_number_columns(table, range(4), None)
    assert [numbers[at].values[0] for at in range(4)] == [5.4, 3.7, 1.5, 0.2]
    assert rows_of(table)[1][4] == "versicolor"


@pytest.mark.parametrize(
    ("text", "names", "first"),
    [
        ('"a" "b" "y"\n"1" 0.5 2 "x, z"\n"7" 1.5 3 "w"\n', ["column 1", "a", "b", "y"], ["1", "0.5", "2", "x, z"]),
        ("a\ty\nFiat\t0.5\tx\nVolvo\t1.5\tw\n", ["column 1", "a", "y"], ["Fiat", "0.5", "x"]),
        (
            "# a b y\n1.0e+00 2.0e+00 0.0e+00\n4.0e+00 5.0e+00 1.0e+00\n",
            ["a", "b", "y"],
            ["1.0e+00", "2.0e+00", "0.0e+00"],
        ),
        ("# a,b,y\n1.5,2,0\n4,5,1\n", ["a", "b", "y"], ["1.5", "2", "0"]),
        ("# a b y\n1.5,2,0\n4,5,1\n", ["a", "b", "y"], ["1.5", "2", "0"]),
        ("# of rooms,b,y\n1,2,0\n4,5,1\n", ["# of rooms", "b", "y"], ["1", "2", "0"]),
        ('18.0   8   307.0\t"chevy malibu"\n9.5    4   97.00\t"vw"\n', None, ["18.0", "8", "307.0", "chevy malibu"]),
        ("15.2\t14.8\t1\n14.1\t\t14.5\t2\n13.8\t13.9\t1\n", None, ["15.2", "14.8", "1"]),
        ("a\tb\ty\n1\tNew York\t\n2\tRome\tx\n", ["a", "b", "y"], ["1", "New York", ""]),
        ("place\ty\n48.1 11.5\tx\n52.5 13.4\tw\n", ["place", "y"], ["48.1 11.5", "x"]),
        ("1 234\t5\n2 345\t6\n", None, ["1 234", "5"]),
        ("Jo Ann,1.5\nAl Bo,2.5\n", None, ["Jo Ann", "1.5"]),
    ],
)
def test_headers_and_spaces(read, text, names, first):
    table = read(text, "y") if names else read(text, has_header=False)
    assert (table.names if table.has_header else None, rows_of(table)[0]) == (names, first)


def test_a_header_that_lacks_its_last_name_is_not_shifted(read):
    with pytest.raises(ValueError, match=r"line 2 .* has 3 cells"):
        read("a,y\n0.5,2,x\n1.5,3,w\n", "y")


ARFF = r"""% A comment
@RELATION towns

@attribute 'mean size' numeric
@attribute town {Köln,'New York','St. John\'s'}
@attribute note string
@attribute seen date "yyyy-MM-dd"
@attribute class {1,2}
@data
1.5,Köln,fine,2024-01-02,1
% Another
?, 'New York', 'a, b',2024-01-03,2
3,'St. John\'s',?,?,1
"""


def test_arff(read):
    with pytest.warns(UserWarning, match="on line 11"):
        table = read(ARFF)
    assert (table.names, table.nominal) == (["mean size", "town", "note", "seen", "class"], {"town", "class"})
    assert table.lines.tolist() == [10, 12, 13]
    assert [row[:3] for row in rows_of(table)] == [
        ["1.5", "Köln", "fine"],
        ["?", "New York", "a, b"],
        ["3", "St. John's", "?"],
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5,Köln,fine,", "1.5,Köln,", "line 10 .* has 4 cells"),
        ("1.5,Köln,fine,2024-01-02,1", "{0 1.5, 4 1}", "sparse ARFF"),
        ("numeric", "vague", "faulty ARFF header"),
        ("@data", "", "no line @data"),
    ],
)
def test_arff_faults_are_named(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(ARFF.replace(old, new))


WORDS = (
    "red",
    "São Paulo",
    "it's",
    "a,b",
    "c;d",
    'say "hi"',
    '5"',
    "two\nlines",
    "tab\there",
    "x|y",
    "C:\\dir",
    "#1",
    "東京",
)


def random_frame(rng, with_words):
    n_rows = rng.choice([5, 30, 300])
    makers = [
        lambda: rng.normal(size=n_rows) * 10.0 ** rng.integers(-6, 9),
        lambda: rng.integers(-50, 5000, n_rows),
        lambda: np.where(np.arange(n_rows) % 4 == 3, np.nan, rng.normal(size=n_rows).round(2)),
        lambda: rng.choice(WORDS, n_rows),
        lambda: np.where(rng.random(n_rows) < 0.02, rng.choice(WORDS, n_rows), "plain"),
    ]
    kinds = rng.integers(len(makers) if with_words else 3, size=rng.integers(1, 6))
    return pd.DataFrame({f"c{at}": makers[kind]() for at, kind in enumerate([*kinds, 1])})


def with_csv_module(**dialect):
    def write(frame, path):
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, **dialect).writerows([frame.columns, *frame.itertuples(index=False)])

    return write


WRITERS = {
    "pandas": lambda frame, path: frame.to_csv(path, index=False),
    "pandas with its index": lambda frame, path: frame.to_csv(path),
    "pandas, tabs": lambda frame, path: frame.to_csv(path, index=False, sep="\t", na_rep="NA"),
    "pandas, decimal commas": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "pandas, as R": lambda frame, path: frame.to_csv(
        path, sep=" ", index_label=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC
    ),
    "Polars": lambda frame, path: pl.from_pandas(frame).write_csv(path),
    "Polars, all quoted": lambda frame, path: pl.from_pandas(frame).write_csv(
        path, separator="|", quote_style="always"
    ),
    "csv, excel": with_csv_module(dialect="excel"),
    "csv, excel-tab": with_csv_module(dialect="excel-tab"),
    "csv, unix": with_csv_module(dialect="unix"),
    "NumPy": lambda frame, path: np.savetxt(path, frame, header=" ".join(frame)),
    "NumPy, commas": lambda frame, path: np.savetxt(path, frame, delimiter=",", header=",".join(frame)),
    "NumPy, tabs": lambda frame, path: np.savetxt(path, frame, "%.17g", "\t", header="\t".join(frame), comments=""),
}


def check_round_trip(writer, seed, path):
    frame = random_frame(np.random.default_rng(seed), with_words=not writer.startswith("NumPy"))
    WRITERS[writer](frame, path)
    with warnings.catch_warnings(action="error"):
        table = read_table(path, Dialect(), Expected([frame.columns[-1]]))
    assert (len(table), table.names[-frame.shape[1] :]) == (len(frame), list(frame))
    numeric = frame.select_dtypes("number")
    numbers = read_number_columns(table, list(map(table.position, numeric)), None)
    for name, column in frame.items():
        if name in numeric:
            np.testing.assert_array_equal(numbers[table.position(name)].values, column)
        else:
            assert table.columns[table.position(name)].to_pylist() == column.tolist()


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("seed", range(12))
def test_a_random_table_keeps_its_rows_and_values(tmp_path, writer, seed):
    check_round_trip(writer, seed, tmp_path / "data")
