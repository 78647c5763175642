import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy import stats

import resample_engine as rs

CLEAN = "shop,n,sales\nNorth Side,1200,1234.5\nZürich,35,\nEast,4,-3.25\n"
TABLE = pd.DataFrame(
    {"shop": ["North Side", "Zürich", "East"], "n": [1200, 35, 4], "sales": [1234.5, None, -3.25]}
)


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return rs.load(path, **options)

    return load


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook


SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "comments": "# made by a, b, c\n# on May 4, in 2020, at 5\n" + CLEAN + "# rows, 3\n",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": 'shop  n sales\n"North Side" 1200 1234.5\n Zürich 35 NA\nEast   4 -3.25 \n',
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": "shop;n;sales\nNorth Side;1.200;1.234,5\nZürich;35;-\nEast;4;−3,25\n",
    "thousands commas": CLEAN.replace("1200,1234.5", '"1,200","1,234.5"'),
    "missing mark": CLEAN.replace("35,", "35,No Data"),
    "short row": CLEAN.replace("35,", "35"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "titles": "Sales; all shops\nSaved on May 4, 2020\n\n" + CLEAN,
    "padded titles": "Sales,,\n,,\n" + CLEAN,
    "ruled line": CLEAN.replace("sales\n", "sales\n,-,---\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "footnotes": CLEAN + "Source: our books\n\nConfidential,,\n",
    "totals": CLEAN + "Total,1239,1231.25\n",
    "totals and footnote": CLEAN + "\nGRAND TOTAL:,,1231\n* estimated\n",
}


@pytest.mark.parametrize("variant", SAME_TABLE)
def test_ordinary_ways_of_saving_give_the_same_table(load, variant):
    assert_frame_equal(load(SAME_TABLE[variant]), TABLE)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x\n1,5\n2,25\n", [1.5, 2.25]),
        ("x\n1.234\n2.345\n", [1.234, 2.345]),
        ("My results\n\nx\n1\n\n5\nTotal: 6\n", [1, 5]),
        ("# Saved: today\nx\n1\n5\n", [1, 5]),
        ('x\n1\n""\n5\n', [1, np.nan, 5]),
        ("x\n1\n2\n3\n", [1, 2, 3]),
        ("x\n1\n-2\n3\n-1\n2\n3\n", [1, -2, 3, -1, 2, 3]),
        ("x\nAnn Lee\nBo Chan\n", ["Ann Lee", "Bo Chan"]),
        ("x;y\n1.234;0.5\n2.345;1\n", [1.234, 2.345]),
        ("x,y\nNone,1\nMild,2\nOhio,\n", ["None", "Mild", "Ohio"]),
        ('x,y\n"two\nlines",1\n"a, b",2\n', ["two\nlines", "a, b"]),
        ("x\n<18\n18-64\n>64\n", ["<18", "18-64", ">64"]),
        ("x,2018,2019\nOhio,1,2\n", ["Ohio"]),
        ("x,y\nTRUE,1\nfalse,2\n", [True, False]),
        ("x,y\n2020-01-31,1\n", [pd.Timestamp("2020-01-31")]),
        ("x,y\n9007199254740993,1\n1,2\n", [2**53 + 1, 1]),
        ("x,y\n9007199254740993,1\n,2\n", ["9007199254740993", np.nan]),
    ],
)
def test_a_column_gets_the_values_that_were_meant(load, text, values):
    np.testing.assert_equal(load(text)["x"].fillna(np.nan).tolist(), values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("35,", "35,oops"), "'oops' in row 5 of column 'sales'"),
        (CLEAN.replace("-3.25", "oops"), "'oops' in row 4"),
        ("x\n1\n2\noops\n", "'oops' in row 4"),
        ("x,y\n" + "withheld,1\n" * 9 + "2,1\n3,1\n", "'withheld' in row 2"),
        ("x,y\n12%,1\n15%,2\n", "'12%' in row 2"),
        ("x,y\nkg,cm\n1,2\n3,4\n", "'kg' in row 2"),
        ("x;y\n1,5;1\n2.5;2\n3,5;1\n", "'2.5' in row 3"),
        ("x;y\n1.234;1\n12;2\n", "'1.234' in row 2 .* ambiguous"),
        ('x,y\n"1,234",1\n12,2\n', "'1,234' in row 2 .* ambiguous"),
        (CLEAN.replace("1200", "1,200"), "Row 2 has 4 cells"),
        ("x,y\na,1,2\nb,3,4\nc,5,6\n", "Row 2 has 3 cells"),
        (CLEAN.replace("Zürich", '"Zürich'), "Row 3 .* quotation mark"),
        (CLEAN.replace("Zürich", "Subtotal"), "Row 3 is labelled 'Subtotal'"),
        (CLEAN + "Average,413,615.6\n", "Row 5 is labelled 'Average'"),
        ("g,x,y\na,1,2\nb,3,4\nc,5,7\n,9,13\n", "Row 5 is the sum"),
        ("1.5,2,3\n3,4,5\n", "column names"),
        ("x,y\n", "no rows"),
        ("", "no table"),
        (CLEAN.encode("utf-16-le"), "known encoding"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(load, content, message):
    with pytest.raises(rs.InputError, match=message):
        load(content)


def test_only_the_columns_asked_for_are_checked(load):
    frame = load(CLEAN.replace("35,", "35,oops"), columns=["N ", "shop"])
    assert_frame_equal(frame, TABLE[["n", "shop"]].rename(columns={"n": "N "}))
    assert load(CLEAN, columns=[]).shape == (3, 0)
    with pytest.raises(rs.InputError, match="Did you mean 'sales'"):
        load(CLEAN, columns=["sale"])
    with pytest.raises(rs.InputError, match="matches 2 columns"):
        load("x,x\n1,2\n", columns=["x"])


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_numbers_keep_every_bit(load, rng, style):
    frame = pd.DataFrame({"x": rng.normal(size=2000) * 10.0 ** rng.integers(-200, 200, 2000)})
    frame["y"] = rng.random(2000)
    assert_frame_equal(load(frame.to_csv(index=False, **style)), frame, check_exact=True)


def test_any_text_gives_a_table_or_an_input_error(load):
    pieces = [*',,;\t\n\n\n\r". -ab12٣', "1.234", "Total", "NA", "inf", "1e999", "\xa0", "\ufeff"]

    @settings(max_examples=400, derandomize=True, database=None, deadline=None)
    @given(st.lists(st.sampled_from(pieces), min_size=4, max_size=30).map("".join))
    def check(text):
        try:
            assert len(load(text))
        except rs.InputError as error:
            assert isinstance(error.__cause__, rs.InputError)

    check()


def test_a_workbook_follows_the_same_rules(workbook):
    day = datetime.datetime(2020, 1, 31)
    rows = [["Sales"], [], [None, "n", "x", "day", "typed"], [None, 1, 1.234, day, "1.200"]]
    rows += [[None, "2", "n/a", day, "0,5"], [None, "Total", 1.234]]
    wanted = pd.DataFrame({"n": [1, 2], "x": [1.234, None], "day": day, "typed": [1200, 0.5]})
    assert_frame_equal(rs.load(workbook(data=rows)), wanted, check_exact=True)
    with pytest.raises(rs.InputError, match="'oops' in row 3 of column 'x'"):
        rs.load(workbook(data=[["x"], [1], ["oops"], [2]]))


def test_a_sheet_is_chosen_by_name_or_position(workbook):
    path = workbook(First=[["x"], [1]], Second=[["x"], [2]])
    assert [rs.load(path, sheet).x[0] for sheet in ("First", " second", 2, "1")] == [1, 2, 2, 1]
    for sheet in (None, "Third", 3):
        with pytest.raises(rs.InputError, match="1: 'First', 2: 'Second'"):
            rs.load(path, sheet)


def test_parquet_keeps_types_and_the_natural_order_of_its_parts(tmp_path):
    frame = pd.DataFrame({"x": range(12), "g": pd.Categorical([*"ab"] * 6, categories=[*"ba"])})
    for part in range(12):
        frame.iloc[[part]].to_parquet(tmp_path / f"part.{part}.parquet", index=True)
    (tmp_path / "_SUCCESS").touch()
    assert_frame_equal(rs.load(tmp_path), frame)
    assert rs.load(tmp_path / "part.3.parquet", columns=["X"]).to_dict("list") == {"X": [3]}


def test_parquet_partitions_become_columns(tmp_path):
    TABLE.to_parquet(tmp_path / "shops", partition_cols=["n"])
    assert rs.load(tmp_path / "shops").n.tolist() == [4, 35, 1200]


@pytest.mark.parametrize("name", ["absent.csv", "bad.xlsx", "bad.parquet", "bad.docx", "."])
def test_an_unreadable_path_is_an_input_error(tmp_path, name):
    if name.startswith("bad"):
        (tmp_path / name).write_text(CLEAN, encoding="utf-8")
    with pytest.raises(rs.InputError, match=tmp_path.name):
        rs.load(tmp_path / name)


def test_the_diabetes_atlas_export(reference, expected):
    wanted = expected["atlas_ols"]["value"]
    frame = rs.load(reference / "DiabetesAtlasData.csv")
    complete = frame.dropna()
    fit = stats.linregress(complete["Overall SVI"], complete["Diagnosed Diabetes Percentage"])
    assert (len(frame), len(complete)) == (wanted["rows"], wanted["n"])
    assert fit.slope == pytest.approx(wanted["slope"], rel=1e-8)


@pytest.mark.parametrize("sheet", ["Diabetes", "Obesity", "Inactivity"])
def test_the_cdc_workbook_reads_as_in_openpyxl(reference, sheet):
    path = reference / "cdc-diabetes-2018.xlsx"
    assert_frame_equal(rs.load(path, sheet), pd.read_excel(path, sheet, engine="openpyxl"))
