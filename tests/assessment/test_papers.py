"""The scripts that redo the papers, and a small run of the calibration study."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.reference_data import ROOT

PAPERS = Path(__file__).parents[2] / "examples" / "papers"


@pytest.fixture
def output_of(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(str(PAPERS / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_tables_agree_with_the_printed_criteria(output_of):
    smallcell = ROOT / "data" / "smallcell.csv"
    arguments = ["--smallcell", str(smallcell)] if smallcell.exists() else []
    output = output_of("two_piece_tables.py", *arguments)

    def differences(label):
        pairs = np.array(re.findall(rf"^{label} +(\S+) +(\S+)$", output, re.M), float)
        assert len(pairs) == (8 if arguments else 4)
        return pairs[:, 0] - pairs[:, 1]

    assert np.all((differences("BIC") > -0.5) & (differences("BIC") < 0.1))
    assert np.all(np.abs(differences("LPML")) < 1)  # both are estimates
    # The last rows are Table 3's for the symmetric model.
    lifetimes = np.loadtxt(output.splitlines()[-5:])
    np.testing.assert_allclose(lifetimes[:, 1:6], lifetimes[:, 6:], rtol=0.05)


def test_veterans(output_of):
    last_table = output_of("veterans.py", "--without", "karnofsky").splitlines()[-5:]
    assert {int(line.split()[0]) for line in last_table} == {16, 35, 43, 69, 74}


def test_simulation_prints_its_tables(output_of):
    arguments = "--replicates", "1", "--scenarios", "censored", "gamma"
    output = output_of("simulation.py", *arguments)
    assert output.count("| censored |") == 2 * 12
    assert output.count("| gamma |") == 2


def test_intervals_cover_the_coefficients():
    study = runpy.run_path(str(PAPERS / "simulation.py"))
    cells = [cell for cell in study["CELLS"] if cell.n == 250]
    results = pd.concat([study["run"](cell, 12, estimates=False) for cell in cells])
    assert not results["run", "warned"].any()
    for name in ("intercept", "x0", "x1"):
        covered = int(results["covered", name].sum())
        assert stats.binomtest(covered, len(results), 0.95).pvalue > 0.001
