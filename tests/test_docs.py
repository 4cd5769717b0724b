import re
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.on_cpu
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(page for page in ROOT.glob("docs/*.md") if page.stem != "vision")]


def examples_in(page):
    return [
        pytest.param(code, id=page.name) for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
    ]


@pytest.mark.parametrize("code", [example for page in PAGES for example in examples_in(page)])
def test_an_example_prints_what_it_says(run_python, code):
    assert run_python(code) == code.rpartition("  # ")[2].strip()


def test_each_expected_upstream_failure_is_a_known_difference():
    rows = (ROOT / "docs/differences.md").read_text("utf-8")
    entries = tomllib.loads((ROOT / "tests/upstream/expected.toml").read_text("utf-8"))["failure"]
    assert [each for each in entries if "internal" not in each and f"\n| {each['difference']} |" not in rows] == []
