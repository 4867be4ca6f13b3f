"""The code in the README and the manual runs. Building the manual runs examples/."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import skflexsurv
from tests.benchmarks import held_out

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
WITH_CODE = [
    page
    for page in [ROOT / "README.md", *MANUAL]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.fixture(autouse=True)
def _leave_no_trace(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_blocks_run_in_order(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # The padding makes a traceback point at the line of the page.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], page, "exec"), namespace)


def test_readme_links_to_every_page_and_to_nothing_missing():
    links = re.findall(r"\]\(([^)#:]+)[)#]", (ROOT / "README.md").read_text("utf-8"))
    linked = {ROOT / link for link in links}
    assert set(MANUAL) - linked == {ROOT / "docs" / "index.md"}
    assert [path for path in linked if not path.exists()] == []


def test_reference_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8") + skflexsurv.metrics.__doc__
    public = set()
    for name in skflexsurv.__all__:
        public.update(getattr(getattr(skflexsurv, name), "__all__", [name]))
    assert public - set(re.findall(r"\w+", text)) == set()


@pytest.mark.filterwarnings("ignore:numpy.core:DeprecationWarning")  # in SurvSet
def test_held_out_table(capsys):
    gains = held_out.main(["--data", "breast", "--folds", "2"])
    assert (gains.loc["breast", list(held_out.SIDES)] > 0).all()
    assert "| `breast`, 100 × 4 |" in capsys.readouterr().out
