import unittest

from harness.answers import ROWS_KEPT, Shape, difference, summarize


def same(left, right, **shape):
    return difference(summarize(left, Shape(**shape)), summarize(right, Shape(**shape))) is None


class Comparison(unittest.TestCase):
    def test_only_tied_rows_may_swap(self):
        a, b, c = ["2", "a"], ["2", "b"], ["1", "c"]
        self.assertTrue(same([a, b, c], [b, a, c], order=(0,)))
        self.assertFalse(same([a, b, c], [c, a, b], order=(0,)))

    def test_only_rows_tied_at_a_reached_limit_may_differ(self):
        top, last, other = ["2", "a"], ["1", "b"], ["1", "c"]
        self.assertTrue(same([top, last], [top, other], order=(0,), cut=2))
        self.assertFalse(same([top, last], [top, other], order=(0,), cut=3))
        self.assertFalse(same([top, last], [["2", "z"], last], order=(0,), cut=2))
        self.assertFalse(same([top, last], [top, ["0", "b"]], order=(0,), cut=2))

    def test_only_inexact_columns_have_a_tolerance(self):
        self.assertTrue(same([["25.522005"]], [["25.522005853257337"]], inexact=(0,)))
        self.assertFalse(same([["25.522003"]], [["25.522005853257337"]], inexact=(0,)))
        self.assertFalse(same([["5658655440073.01"]], [["5658655440073.02"]]))
        self.assertTrue(same([["100.00"]], [["100"]]))
        self.assertFalse(same([["100"]], [["1"]]))

    def test_a_null_equals_only_a_null(self):
        self.assertTrue(same([[None]], [[None]], inexact=(0,)))
        self.assertFalse(same([[None]], [["0"]], inexact=(0,)))
        self.assertFalse(same([[None]], [[""]]))

    def test_missing_rows_and_columns_are_found(self):
        self.assertFalse(same([["1"], ["1"]], [["1"]]))
        self.assertFalse(same([["1", "2"]], [["1"]]))

    def test_rows_that_are_not_kept_still_count(self):
        rows = [[str(number)] for number in range(ROWS_KEPT + 5)]
        self.assertTrue(same(rows, list(rows), order=(0,)))
        self.assertFalse(same(rows, [*rows[:-1], ["x"]], order=(0,)))
