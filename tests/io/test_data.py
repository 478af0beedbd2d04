import bz2
import gzip
import lzma
import re
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from widemargin.io import files
from widemargin.io.data import Dialect, read_pieces, read_table
from widemargin.io.tabular.header import Expected
from widemargin.tables.examples import gather
from widemargin.tables.schema import Choices

CLEAN = """size,town,weight,kind
1.5,"Köln, Süd",1200.5,a
2.25,Nîmes,,b
,Nîmes,980,a
4,"Köln, Süd",15300.25,b
"""
VALUES = [[1.5, 0, 1200.5], [2.25, 1, np.nan], [np.nan, 1, 980], [4, 0, 15300.25]]
SEMICOLONS = "size;town;weight;kind\n1,5;Köln, Süd;1200,5;a\n2,25;Nîmes;;b\n;Nîmes;980;a\n4;Köln, Süd;15300,25;b\n"
HEADER, BODY = CLEAN.split("\n", 1)


def examples_of(path, target="kind", **dialect):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return gather(read_table(path, Dialect(**dialect), Expected([target])), target, None, Choices())


def assert_clean(examples):
    np.testing.assert_array_equal(examples.values, VALUES)
    assert examples.schema.used[1].categories.values == ["Köln, Süd", "Nîmes"]
    assert examples.truth.tolist() == [0, 1, 0, 1]


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


AS_PEOPLE_SAVE_IT = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200").replace("15300", "15.300"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\xa0200").replace("15300", "15\u202f300"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"').replace("15300.25", '"$15,300.25"'),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "blank rows": "\n" + CLEAN.replace("b\n", "b\n\n  \n,,,\n"),
    "title": "Towns, 2024\n\n" + CLEAN,
    "padded title": "kind,,,\n,,,\n" + CLEAN,
    "export notes": "# Exported: 2024-01-02\n# Rows: 4\n" + CLEAN,
    "units": f"{HEADER}\ncm,,kg,\n{BODY}",
    "question marks": CLEAN.replace(",,", ",?,").replace("\n,", "\nNA,"),
    "stray spaces": CLEAN.replace('5,"', '5 , "').replace(",Nîmes,", ",  Nîmes ,").replace("kind", " Kind "),
    "last separator": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace(",Nîmes,9", ",Ni\u0302mes,9"),
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_file_as_people_save_it_gives_the_clean_result(write, form):
    assert_clean(examples_of(write(AS_PEOPLE_SAVE_IT[form])))


def test_a_file_with_no_header_keeps_its_first_row(write):
    assert_clean(examples_of(write(BODY), target="4"))


def test_blank_rows_amid_the_data_are_named(write):
    with pytest.warns(UserWarning, match="skipped 4 blank rows, on lines 4-5, 8-9"):
        read_table(write(CLEAN.replace("b\n", "b\n\n,,,\n")), Dialect(), Expected())


def test_numbers_can_be_names(write):
    path = write("400,410,420,kind\n" + "".join(f"{row}.5,{row}.1,0.{row},{'ab'[row % 2]}\n" for row in range(9)))
    assert list(read_table(path, Dialect(), Expected()).names) == ["400", "410", "420", "kind"]


def test_columns_lined_up_with_spaces(write):
    table = read_table(write("a   b  kind\n 1.5  2 x\n10.5  3 y\n"), Dialect(), Expected())
    assert [column.to_pylist() for column in table.columns] == [["1.5", "10.5"], ["2", "3"], ["x", "y"]]


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        (".gz", gzip.compress),
        (".BZ2", bz2.compress),
        (".xz", lzma.compress),
        (".zst", lambda data: pa.compress(data, "zstd", True)),
    ],
)
def test_compressed_files(write, suffix, compress):
    packed = compress(CLEAN.encode())
    assert_clean(examples_of(write(packed, "data.csv" + suffix)))
    with pytest.raises(ValueError, match="damaged or cut short"):
        examples_of(write(packed[:-9], "data.csv" + suffix))


def test_parquet_inside_a_zip(write, tmp_path):
    frame = pd.read_csv(write(CLEAN), dtype={"town": "category"}).set_axis([7, 3, 9, 1])
    frame.to_parquet(tmp_path / "data.parquet")
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.write(tmp_path / "data.parquet", "data.parquet")
    assert_clean(examples_of(tmp_path / "data.parquet"))
    assert_clean(examples_of(tmp_path / "data.zip"))


def test_a_workbook_with_notes_and_a_title(write, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Some notes"])
    sheet = book.create_sheet("Towns")
    frame = pd.read_csv(write(CLEAN)).astype(object)
    for row in [[], ["Title"], list(frame), *frame.where(frame.notna(), None).to_numpy().tolist()]:
        sheet.append([None, *row])
    book.save(path := tmp_path / "data.xlsx")
    assert_clean(examples_of(path))
    assert examples_of(path).lines.tolist() == [4, 5, 6, 7]
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(ValueError, match="Choose one with --sheet"):
        examples_of(path)
    assert_clean(examples_of(path, sheet="towns"))


def test_an_ambiguous_number_is_refused_until_an_option_settles_it(write):
    path = write("weight;kind\n1,200;a\n980;b\n")
    with pytest.raises(ValueError, match=r"line 2, column 'weight': '1,200' may be 1200 or 1.2.*--decimal"):
        examples_of(path)
    assert examples_of(path, decimal=".").values.ravel().tolist() == [1200, 980]
    assert examples_of(path, decimal=",").values.ravel().tolist() == [1.2, 980]


def test_other_columns_settle_an_ambiguous_number(write):
    assert examples_of(write("a;b;kind\n1.200;0,5;x\n980;1,5;y\n")).values[:, 0].tolist() == [1200, 980]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no data rows"),
        (HEADER, "has no data rows"),
        (CLEAN + "5,Rome\n", "line 6 ('5,Rome') has 2 cells, but the table has 4"),
        (CLEAN + "5,Rome, Italy,3,a\n", "line 6 ('5,Rome,Italy,3,a') has 5 cells"),
        (CLEAN + '5,"Rome,3,a\n6,Bern,3,a\n', "line 6: a quote opens here and never closes"),
        (CLEAN.replace("980", "inf"), "line 4, column 'weight': 'inf' is not a finite number"),
        (CLEAN.replace("town", "size"), "two columns are named 'size'"),
        (CLEAN.replace("kind", "sort"), "has no column 'kind'. Its columns are 'size', 'town', 'weight', 'sort'"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not a table"),
        (np.arange(400, dtype="i2").tobytes(), "is not a table"),
        ('[\n  {"size": 1.5, "kind": "a"}\n]\n', "holds JSON"),
        ('{"size":1.5,"kind":"a"}\n{"size":4,"kind":"b"}\n', "holds JSON"),
        ("x," * 100_000 + "kind\n", "100,001 columns"),
    ],
    ids=lambda value: ascii(value[-20:]),
)
def test_faults_are_named(write, content, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        examples_of(write(content))


@pytest.mark.parametrize("block_bytes", [41, 64, 97])
def test_pieces_keep_every_row_and_its_line(write, monkeypatch, block_bytes):
    monkeypatch.setattr(files, "_BLOCK_BYTES", block_bytes)
    notes = ["é" * (row % 7) + ("\nmore\n" if row % 9 == 8 else "") for row in range(60)]
    path = write(
        "n,note\n"
        + "".join(f'{row},"{note}"\n' if "\n" in note else f"{row},{note}\n" for row, note in enumerate(notes))
    )
    assert len(list(read_pieces(path, Dialect(), Expected()))) > 3
    table = read_table(path, Dialect(), Expected())
    assert table.columns[1].to_pylist() == notes
    text = path.read_text("utf-8").split("\n")
    assert [text[line - 1].split(",")[0] for line in table.lines] == [str(row) for row in range(60)]


def test_utf_8_may_start_past_the_first_block(write, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 64)
    table = read_table(write("n,town\n" + "1,Rome\n" * 30 + "2,Köln\n"), Dialect(), Expected())
    assert table.columns[1][-1].as_py() == "Köln"


def test_a_control_character_can_separate_cells(write):
    assert_clean(examples_of(write(SEMICOLONS.replace(";", "\x01")), separator="\x01"))


def test_a_late_change_of_encoding_names_its_line(write, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 64)
    path = write(b"n,town\n" + b"1,Rome\n" * 30 + b"2,K\xf6ln\n")
    with pytest.raises(ValueError, match=r"line 32: .*--encoding"):
        read_table(path, Dialect(), Expected())
    assert read_table(path, Dialect(encoding="cp1252"), Expected()).columns[1][-1].as_py() == "Köln"
