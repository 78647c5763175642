"""The quick route for large text files gives what the careful route gives, or gives up."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pytest

import resample_engine as rs
from resample_engine.io import files, large, totals

N = 4_000


@pytest.fixture(autouse=True)
def short_tail(monkeypatch):
    monkeypatch.setattr(large, "_TAIL_BYTES", 1_000)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(3)
    return pd.DataFrame(
        {
            "id": np.arange(N),
            "x": rng.normal(size=N) * 10.0 ** rng.integers(-50, 50, N),
            "n": rng.integers(-5, 500, N),
            "gappy": np.where(rng.random(N) < 0.1, np.nan, rng.integers(100, size=N) / 4),
            "g": rng.choice(["summer", "Toyota", "Zürich", ""], N),
            "name": [f"user {i}" for i in range(N)],
            "day": rng.choice(["2024-01-31", "2024-02-01"], N),
            "on": rng.random(N) < 0.5,
        }
    )


def assert_routes_agree(path, **options):
    """Return whether the quick route took the file."""
    quick = large.read_large(path, options.get("columns"), options.get("labels", []), None)
    if quick is not None:
        # pandas 2 has both None and NaN for missing text.
        both = (frame.where(frame.notna()) for frame in (quick, rs.load(path, **options)))
        pd.testing.assert_frame_equal(*both, check_exact=True)
    return quick is not None


STYLES = {
    "plain": lambda d: d.to_csv(index=False),
    "with its index": lambda d: d.to_csv(),
    "Windows": lambda d: "\ufeff" + d.to_csv(index=False, lineterminator="\r\n"),
    "no last newline": lambda d: d.to_csv(index=False, sep="\t").removesuffix("\n"),
    "European": lambda d: d.to_csv(index=False, sep=";", decimal=","),
    "quoted": lambda d: d.assign(name=d.name + ', "jr"').to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "padded": lambda d: d.drop(columns="gappy").to_csv(index=False).replace(",", ", "),
    "titles": lambda d: f"Sales\n\n{d.to_csv(index=False)}\nSource: our books\n",
    "zip codes": lambda d: d.assign(n=[f"{i % 50:05}" for i in range(N)]).to_csv(index=False),
}


@pytest.mark.parametrize("style", STYLES)
def test_files_that_programs_write_take_the_quick_route(tmp_path, frame, style):
    (path := tmp_path / "a.csv").write_bytes(STYLES[style](frame).encode())
    assert assert_routes_agree(path)
    assert assert_routes_agree(path, columns=["G", "x", "n"], labels=["g", "n"])


CELLS = [
    *[
        "007",
        "1.5",
        "1.234",
        "0x10",
        "9007199254740993",
        "1" * 25,
        "oops",
        " NA",
        "-",
        "inf",
        "1e3",
    ],
    *[
        '"NA"',
        "NA",
        '"a,\nb"',
        'a"b',
        '"Big" shop',
        "a,b",
        " padded",
        "padded\t",
        "\xa0padded",
        "Subtotal",
        "\0",
        "a\rb",
        "TRUE",
        "1_0",
    ],
]


@pytest.mark.parametrize("cell", CELLS)
def test_one_odd_cell_in_the_middle_is_read_as_the_careful_route_reads_it(tmp_path, frame, cell):
    path, small = tmp_path / "a.csv", frame[["n", "gappy", "g"]]
    for column in small:
        marked = small.astype({column: object})
        marked.loc[N // 2, column] = "@"
        path.write_bytes(marked.to_csv(index=False).replace("@", cell).encode())
        taken = [
            assert_routes_agree(path, **options)
            for options in ({}, {"columns": ["n"]}, {"columns": [column], "labels": [column]})
        ]
        assert cell != "NA" or taken[:2] == [True, True]


@pytest.mark.parametrize(
    "rows",
    [
        '1,"Big" shop,2\n',
        "\n",
        ",,\n",
        "1,2\n1,2,3,4\n",
        " , ,\n",
        "\xa0,\u2003,\u3000\n",
        "9,Total,9\n",
    ],
)
def test_an_odd_row_is_left_to_the_careful_route(tmp_path, rows):
    plain = "".join(f"{i % 7},a,{i % 5}\n" for i in range(N))
    (path := tmp_path / "a.csv").write_bytes(f"x,g,y\n{plain}{rows}{plain}".encode())
    assert not assert_routes_agree(path, columns=["x"])


def test_a_column_that_starts_with_many_empty_cells_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGE_BYTES", 0)
    (path := tmp_path / "a.csv").write_text("x\n" + "\n" * N + "1\n2\n" * N)
    assert rs.load(path)["x"].dropna().tolist() == [1, 2] * N


def test_a_closing_sum_is_refused_in_a_large_file(tmp_path, frame, monkeypatch):
    monkeypatch.setattr(files, "LARGE_BYTES", 0)
    numbers = frame[["n", "gappy"]]
    (path := tmp_path / "a.csv").write_text(numbers.to_csv(index=False))
    pd.testing.assert_frame_equal(rs.load(path), numbers)
    path.write_text(numbers.to_csv(index=False) + "{:.0f},{}\n".format(*numbers.sum()))
    with pytest.raises(rs.InputError, match="is the sum"):
        rs.load(path)


@pytest.mark.parametrize(
    "label", ["Grand Totals", "SUB-TOTAL:", "subtotals", "Summe", "Gesamt (all)"]
)
def test_the_scan_finds_every_label_of_a_total_at_any_offset(tmp_path, label):
    assert re.match(totals.TOTAL, label)
    plain = "".join(f"a,{i % 5}\n" for i in range(N))
    for offset in range(0, 64, 5):
        (path := tmp_path / "a.csv").write_text(f"g,y\n{plain}{'b' * offset},1\n{label},1\n{plain}")
        assert not assert_routes_agree(path)


def test_cells_are_cut_as_the_csv_module_cuts_them(tmp_path, rng, monkeypatch):
    cells = ["a", "b10", "é", 'say "hi"', '"x', "a,b", "two\nlines", "x" * 70, "y" * 32]
    for size in range(400, 440, 5):
        monkeypatch.setattr(large, "block_size", lambda width, size=size: size)
        rows = rng.choice(cells, (N, 3)).tolist()
        rows[:1200] = [["a", "b", "c"]] * 1200
        rows[-200:] = [["a", "b", "c"]] * 200
        csv.writer(text := io.StringIO()).writerows([["p", "q", "r"], *rows])
        (path := tmp_path / "a.csv").write_bytes(text.getvalue().encode())
        assert large.read_large(path, None, [], None).to_numpy().tolist() == rows


def test_another_encoding_is_left_to_the_careful_route(tmp_path):
    plain = "".join(f"{i % 7},a\n" for i in range(N))
    (path := tmp_path / "a.csv").write_bytes(f"x,g\n{plain}1,Zürich\n{plain}".encode("cp1252"))
    assert not assert_routes_agree(path)
