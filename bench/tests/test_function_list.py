from pathlib import Path

import function_list
from tests.command import PELTON, CommandTest


class FunctionList(CommandTest):
    def test_the_manuals_list_is_current(self):
        written = (Path(__file__).parents[2] / "docs/function-list.md").read_text()
        self.assertEqual(written, function_list.page(PELTON))
