import re
import shutil

import pytest
from support import FIXTURES, ROOT

from cuzk_nb.curves import BN254

EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{index}")
    for page in sorted((ROOT / "docs").glob("*.md"))
    for index, code in enumerate(re.findall(r"```python\n(import .*?)```", page.read_text(), re.S))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs_and_its_assertions_hold(code, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES[BN254], tmp_path / "work"))
    assert "assert" in code
    exec(code, {})
