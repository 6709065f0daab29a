import re
from pathlib import Path

import pytest

from coverwatch.schema.catalogue import CATALOGUE

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_print_a_set(page, capsys):
    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(example, {})
    assert "sepsis']" in capsys.readouterr().out


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_every_variable_is_documented_with_its_unit_and_range():
    rows = {
        line.split("`")[1]: line
        for line in (ROOT / "docs/variables.md").read_text().splitlines()
        if "| `" in line
    }
    for name, variable in CATALOGUE.items():
        assert f"| `{variable.unit}` | {variable.low:g} to {variable.high:g} |" in rows[name]
