"""The benchmarks run, on tiny input and without the peers. Nothing is timed."""

import numpy as np
import pandas as pd
import pytest

from tests.benchmarks import after_fit, page, peers, sampling, workloads
from tests.benchmarks.__main__ import main


def test_table_has_a_positive_figure_for_every_row(capsys, monkeypatch):
    monkeypatch.setattr(peers, "FAMILIES", ["logistic", "gamma"])
    monkeypatch.setattr(workloads, "BUDGET", 1e-9)
    main(["--tiny", "peers", "--no-peers", "--rows", *peers.ROWS, "both", "groups"])
    lines = capsys.readouterr().out.splitlines()[4:]
    assert len(lines) >= len(peers.ROWS)
    assert all(float(line[46:57].replace(",", "")) > 0 for line in lines)


@pytest.mark.parametrize(
    ("family", "censoring", "own"),
    [("logistic", "right", "dynamic_auc_score"), ("gamma", "mixed", "outliers")],
)
def test_sweep_times_every_method(tmp_path, capsys, family, censoring, own):
    path = tmp_path / "timings.csv"
    cell = ["--families", family, "--censoring", censoring, "--sizes", "small"]
    main(["--tiny", "sweep", *cell, "--csv", str(path)])
    assert {"fit", "curves.hazard", "GridSearchCV", own} < set(pd.read_csv(path).method)
    assert "Against the fit" in capsys.readouterr().out


def test_after_fit_gives_figures(capsys, monkeypatch):
    monkeypatch.setattr(workloads, "BUDGET", 1e-9)
    rows = [row for row in after_fit.ROWS if row != "new_models"]  # ten fits
    main(["--tiny", "after_fit", "--rows", *rows])
    lines = capsys.readouterr().out.splitlines()[1:]
    assert len(lines) >= len(rows)
    assert all(float(line[46:57].replace(",", "")) > 0 for line in lines)


def test_disagreement_tells_a_shifted_posterior_from_the_same_one():
    one, two = np.random.default_rng(0).normal(size=(2, 4, 1000, 3))
    assert sampling.disagreement({"coef": one}, {"coef": two}) < 4.5
    assert sampling.disagreement({"coef": one}, {"coef": two + 0.25}) > 4.5


def test_the_page_gets_its_tables_and_keeps_its_text(tmp_path, monkeypatch):
    before = page.PATH.read_text("utf-8")
    assert all(f"<!-- {name} -->" in before for name in page.TABLES)
    monkeypatch.setattr(page, "PATH", tmp_path / "page.md")
    page.PATH.write_text("A\n<!-- methods -->\nstale\n<!-- end -->\nB\n", "utf-8")
    main(["--tiny", "page", "--tables", "methods"])
    after = page.PATH.read_text("utf-8")
    assert after.startswith("A\n<!-- methods -->\n\n| Call |")
    assert after.endswith("|\n\n<!-- end -->\nB\n")
