"""Workbooks that `openpyxl` writes, laid out as people lay them out."""

import unittest
from datetime import date, datetime

from openpyxl import Workbook

from tests.command import CommandTest


class SpreadsheetTest(CommandTest):
    def setUp(self):
        super().setUp()
        book = Workbook()
        book.active.title, book.active.sheet_state = "Hidden", "hidden"
        sales = book.create_sheet("Sales")
        for row in [
            [None, "Sales in March"],
            [],
            [None, "Day", "Code", "Price", "At", "Note", "Due"],
            [
                None,
                date(2024, 3, 1),
                "007",
                1.234,
                datetime(2024, 3, 1, 8, 30),
                'a, "b"\nc',
                "31/03/2024",
            ],
            [],
            [None, date(2024, 3, 2), "012", 1000, datetime(2024, 3, 2), None, "01/04/2024"],
        ]:
            sales.append(row)
        other = book.create_sheet("Rates; 2024")
        for row in [["a;b"], ["1;2"]]:
            other.append(row)
        book.save(self.folder / "Book.XLSX")

    def test_the_first_sheet_has_its_title_skipped_and_its_types_found(self):
        types = [line.rsplit(",", 1)[0] for line in self.sql("DESCRIBE 'Book.XLSX'")]
        self.assertEqual(
            types,
            [
                "Day,Date32",
                "Code,Utf8View",
                "Price,Float64",
                "At,Timestamp(µs)",
                "Note,Utf8View",
                "Due,Date32",
            ],
        )
        self.assertEqual(
            self.sql("SELECT day, code, price, \"At\", length(note), due FROM 'Book.XLSX'"),
            [
                "2024-03-01,007,1.234,2024-03-01T08:30:00,8,2024-03-31",
                "2024-03-02,012,1000.0,2024-03-02T00:00:00,,2024-04-01",
            ],
        )

    def test_a_sheet_is_chosen_by_its_name(self):
        self.assertEqual(
            self.sql("SELECT \"a;b\" FROM read_excel('Book.XLSX', sheet => 'rates; 2024')"), ["1;2"]
        )
        self.refuses(
            "FROM read_excel('Book.XLSX', sheet => 'x')", "'Hidden', 'Sales', 'Rates; 2024'"
        )

    def test_a_damaged_book_is_named(self):
        whole = (self.folder / "Book.XLSX").read_bytes()
        (self.folder / "cut.xlsx").write_bytes(whole[:2000])
        self.refuses("FROM 'cut.xlsx'", "'cut.xlsx': it is damaged")


if __name__ == "__main__":
    unittest.main()
