import csv
import io

import openpyxl
import pytest
from hypothesis import given, strategies as st

from kdbench.cells import parse_number
from kdbench.errors import UserError
from kdbench.tables import Column, read_large_table, read_table

COLUMNS = {"path": Column(["path"], required=True), "age": Column(["age"], required=True)}


def read(path):
    return [
        (row.cells["path"], parse_number(row.cells["age"])) for row in read_table(path, COLUMNS)
    ]


@given(
    rows=st.lists(
        st.tuples(
            st.text('ab é,;|"01', min_size=1).map(lambda text: f"scan{text}.nii"), st.floats(1, 99)
        ),
        min_size=1,
        max_size=5,
    ),
    separator=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    header=st.sampled_from([["path", "age"], [" Path ", "AGE"]]),
    above=st.sampled_from([[], [["Our cohort, 2024"], []]]),
)
def test_text_as_people_save_it(
    tmp_path_factory, rows, separator, decimal, encoding, newline, header, above
):
    text = io.StringIO(newline="")
    cells = [[path, str(age).replace(".", decimal)] for path, age in rows]
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows(
        [*above, header, *cells, ["", ""]]
    )
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    assert read(path) == rows


def test_a_workbook_with_a_title_and_a_sheet_of_notes(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in [["Cohort"], [], [None, "Path", "Age"], [None, "001", 45.5], [], [None, 7, 60]]:
        sheet.append(row)
    workbook.save(tmp_path / "table.xlsx")
    assert read(tmp_path / "table.xlsx") == [("001", 45.5), ("7", 60)]
    assert [row.number for row in read_table(tmp_path / "table.xlsx", COLUMNS)] == [4, 6]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "", "no header row"),
        ("t.csv", "file,years\na,1", "no header row with the columns 'path' and 'age'"),
        ("t.csv", "path,age\na,45,5", "Row 2 .* more cells than the header"),
        ("t.csv", "path,age,Age\na,1,2", "two 'age' columns"),
        ("t.csv", 'path,age\n"a,1\nb,2\n', "never closed"),
        ("t.csv", 'path,age,note\na,1,"tall\nb,2,\n', "never closed"),
        ("t.xlsx", "not a workbook", "cannot be read"),
    ],
)
def test_what_is_ambiguous_is_named(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_large_table_under_empty_rows_and_a_title(end, tmp_path):
    (tmp_path / "t.csv").write_bytes(end.join(["", "Résumé", "", "name,age", "a,1", ""]).encode())
    columns = {name: Column([name], required=True) for name in ("name", "age")}
    found = read_large_table(tmp_path / "t.csv", columns)
    assert found.to_dict("index") == {5: {"name": "a", "age": "1"}}
