"""Text files whose labels, totals or decimal marks could be misread."""

import bz2
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

import resample_engine as rs
import resample_plugins as rp


@pytest.fixture
def file(tmp_path):
    def file(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return file


def labelled(labels):
    return "g,y\n" + "".join(f"{label},{i * i}\n" for i, label in enumerate(labels * 2))


LABELS = [
    ["1.1", "1.10", "2"],
    ["01", "1", "001"],
    ["1e3", "1000", "1E3"],
    ["1", "2", "3+"],
    ["-9007199254740993", "-9007199254740992", "123456789012345678901234"],
    ["0.10000000000000000001", "0.1", "inf"],
]


@pytest.mark.parametrize("labels", LABELS)
def test_labels_stay_apart_wherever_they_are_used(file, labels):
    path, y = file(labelled(labels)), rp.mean("y")
    frame = pd.read_csv(path, dtype={"g": str})
    assert rs.load(path, labels=["g"]).g.tolist() == labels * 2
    assert len(rs.jackknife(path, y, groups="g").influence) == 3
    for statistic in rp.anova("y ~ g"), rp.ols("y ~ C(g)"):
        np.testing.assert_allclose(rs.evaluate(path, statistic), rs.evaluate(frame, statistic))
    scores = [rs.cross_validate(data, rp.ols("y ~ C(g)"), cv="loo").score for data in (path, frame)]
    assert scores[0] == scores[1]
    job = rs.Job(rs.bootstrap, path, y, by="g", n_resamples=9)
    assert sorted(rs.run({"means": job}, seed=1)["means"]) == sorted(labels)


def test_labels_are_numbers_where_that_merges_none(file):
    assert rs.load(file(labelled(["10", "9", "9.0"])), labels="g").g.tolist() == [10, 9, 9] * 2
    assert rs.load(file(labelled(["06", "10"]))).g.tolist() == [6, 10] * 2
    assert rs.load(file(labelled(["06", "6"]))).g.tolist() == ["06", "6"] * 2


def test_a_column_of_labels_that_is_also_a_predictor_stays_numeric(file):
    fit = rs.bootstrap(
        file(labelled(["1.5", "1.50", "2", "3"])), rp.ols("y ~ g"), groups="g", seed=1
    )
    assert list(fit.estimate.index) == ["Intercept", "g"]


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ('x,y\n"EU",1\n"NA",2\nNA,3\n', [False, False, True]),
        ('"x" "y"\n"EU" 1\n"NA" 2\nNA 3\n', [False, False, True]),
        ('"x","y"\n"EU","1"\n"NA","2"\n', [False, True]),
        ('x,y\n1,1\n"NA",2\n', [False, True]),
    ],
)
def test_quotes_make_na_a_label_unless_every_cell_has_them(file, text, missing):
    x = rs.load(file(text)).x
    assert x.isna().tolist() == missing
    assert missing[1] or x[1] == "NA"


@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("claim,loss,y\n1,Partial,10\n2,Partial,17\n3,Total,4\n", [10, 17, 4]),
        ("firm,y\nShell,10\nBP,17\nTotal,12\n", [10, 17, 12]),
        ("firm,y\nShell,10\nTotal,12\nBP,17\n", [10, 12, 17]),
        ("op,y,id\nPartial,1,1\nTotal,7,1\nPartial,2,2\nTotal,4,2\n", [1, 7, 2, 4]),
        ("op,y\nPartial,left\nPartial,right\nTotal,left\n", ["left", "right", "left"]),
        (
            "year,shop,y,rate\n2020,a,5,0.1\n2020,b,6,0.3\n2020,c,7,0.2\n2020,Total,18,0.2\n",
            [5, 6, 7],
        ),
        ("shop,y\na,33.3\nb,33.3\nc,33.3\nTotal,100\n", [33.3] * 3),
    ],
)
def test_a_row_labelled_total_is_left_out_only_if_it_is_one(file, text, y):
    assert rs.load(file(text)).y.tolist() == y
    assert rs.load(file(text), columns=["y"]).y.tolist() == y


@pytest.mark.parametrize(
    "text",
    [
        "sex,y\nf,1\nm,2\nTotal,3\nf,5\nm,4\nTotal,9\n",
        "sex,y\nTotal,3\nTotal,9\nf,1\nf,5\nm,2\nm,4\n",
        "shop,y\nTotal,60\na,10\nb,20\nc,30\n",
        "shop,y\na,10\nb,20\nc,33\nTotal,60\n",
        "shop,y\na,1.0\nb,2.0\nc,4.0\nTotal,2.3\n",
        "shop,town,y\na,Ulm,1\nb,Bonn,2\nTotal,,40\n",
    ],
)
def test_a_total_that_may_summarise_other_rows_is_refused(file, text):
    with pytest.raises(rs.InputError, match="labelled 'Total'"):
        rs.load(file(text))


def test_a_long_file_is_checked_to_its_end(file, rng):
    frame = pd.DataFrame({"id": np.arange(60_000), "g": "a", "y": rng.normal(size=60_000).round(4)})
    text = frame.to_csv(index=False)
    pd.testing.assert_frame_equal(rs.load(file(text + f",Total,{frame.y.sum()}\n")), frame)
    assert rs.load(file(text + "7.5,a, NA\n")).iloc[-1].isna().tolist() == [False, False, True]
    assert rs.load(file(text + "007,a,1\n")).id.nunique() == 60_001
    for ending, message in [
        (f",,{frame.y.sum()}\n", "is the sum"),
        ("0x10,a,1\n", "'0x10' in row 60002"),
        ("Subtotal,a,1\n1,a,1\n", "Subtotal"),
    ]:
        with pytest.raises(rs.InputError, match=message):
            rs.load(file(text + ending), columns=["id", "y"])


@pytest.mark.parametrize(
    ("text", "alone", "together"),
    [
        ('y,other\n1.234,"1,2"\n', 1.234, None),
        ("y\tother\n1.234\t1,2\n", 1.234, None),
        ("y;other\n1.234;1,2\n", None, 1234),
        ("y;other\n1.234;1.000,5\n", 1234, 1234),
        ("y;other\n1,234;1,5\n", 1.234, 1.234),
        ("y;other\n1,234;1.2\n", None, None),
        ('y,other\n"1,234",1.5\n', 1234, 1234),
    ],
)
def test_the_decimal_mark_needs_evidence(file, text, alone, together):
    for columns, value in (["y"], alone), (None, together):
        if value is None:
            with pytest.raises(rs.InputError, match="ambiguous"):
                rs.load(file(text), columns=columns)
        else:
            assert rs.load(file(text), columns=columns).y[0] == value


def test_the_decimal_mark_can_be_given(file):
    assert [rs.load(file("y;x\n1.234;1\n"), decimal=mark).y[0] for mark in ".,"] == [1.234, 1234]


@pytest.mark.parametrize(
    ("name", "compress"), [("a.csv.gz", gzip.compress), ("a.tsv.bz2", bz2.compress)]
)
def test_compressed_text_opens(file, name, compress):
    content = compress("town,y\nKöln,1\nUlm,2\n".encode("cp1252"))
    assert rs.load(file(content, name)).town.tolist() == ["Köln", "Ulm"]
    with pytest.raises(rs.InputError, match=name):
        rs.load(file(content[:-12], name))


@pytest.mark.parametrize(
    "text",
    [
        '"x" "y"\n"1" 1.5 7\n"2" 3.5 8\n',
        '"x"\t"y"\n"Ohio"\t1.5\t7\n"Iowa"\t3.5\t8\n',
        '"y"\n"1" 7\n"2" 8\n',
        '"x","y"\n"a",7,\n"b",8,\n',
        "# x, in cm\nx,y\n1,7\n3,8\n",
        "# of kids,y\n1,7\n3,8\n",
        "# saved; today\n#,y\n1,7\n2,8\n",
    ],
)
def test_row_names_and_comments_leave_the_columns_in_place(file, text):
    assert rs.load(file(text)).y.tolist() == [7, 8]


def test_an_error_in_a_workbook_is_a_missing_value(tmp_path):
    book = openpyxl.Workbook()
    for cell in "y", 1, "#DIV/0!", 4, "#REF!":
        book.active.append([cell])
    book.save(tmp_path / "a.xlsx")
    np.testing.assert_equal(rs.load(tmp_path / "a.xlsx").y.tolist(), [1, np.nan, 4, np.nan])


def test_a_loaded_table_can_be_changed(file):
    frame = rs.load(file("x,y\n1,2.5\n3,4.5\n"))
    frame.loc[0, ["x", "y"]] = 0
    assert frame.sum().tolist() == [3, 4.5]
