"""The displays that set a model against outcomes, and their model-free estimates."""

import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from skflexsurv import RMWAFTRegressor, make_target
from skflexsurv._data.targets import read_bounds
from skflexsurv._nonparametric.turnbull import turnbull
from skflexsurv.plotting import (
    CalibrationDisplay,
    KaplanMeierDisplay,
    ProbabilityPlotDisplay,
)
from tests.estimators.cases import fit, split_follow_up


def draw(display, *args, **options):
    return display.from_estimator(*args, ax=Figure().subplots(), **options)


def weibull(X, y):
    return fit(RMWAFTRegressor, X, y, mixing="none", n_draws=400)


@pytest.fixture(scope="module")
def survivors():
    """Return a model, and the rows that lived to enter: most of them late."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    life = np.exp(x) * rng.weibull(1.5, 4000)
    entry = np.where(rng.random(4000) < 0.1, 0, rng.uniform(0, 3, 4000))
    X, life, entry = (values[life > entry] for values in (x[:, None], life, entry))
    time, event = np.minimum(life, entry + 3), life < entry + 3
    return (
        weibull(X, make_target(time=time, event=event, entry=entry)),
        X,
        time,
        event,
        entry,
    )


def test_with_delayed_entry_the_true_model_follows_the_estimate(survivors):
    model, X, time, event, entry = survivors
    y = make_target(time=time, event=event, entry=entry)
    chart, steps = draw(KaplanMeierDisplay, model, X, y).groups[""]
    x = stats.norm.ppf((np.arange(500) + 0.5) / 500)[:, None]
    truth = np.exp(-((chart.x / np.exp(x)) ** 1.5)).mean(axis=0)
    error = 3 * np.sqrt(0.25 / 400)  # as if only those who enter at 0 counted
    assert_allclose(chart.values[0], truth, atol=error / 2)
    assert_allclose(chart.values[0], steps(chart.x), atol=error)

    # The band, by brute force over the draws and all the rows at risk
    grid = np.linspace(0, 1, 21)
    middle = grid[1:] - 0.025
    at_risk = (entry[:, None] < middle) & (middle <= time[:, None])
    rises = np.diff(
        model.predict_survival_function(X).draws("cumulative_hazard", grid), axis=1
    )
    total = np.einsum("ik,ikd->d", at_risk / at_risk.sum(axis=0), rises)
    width = np.ptp(np.quantile(np.exp(-total), [0.025, 0.975]))
    assert np.interp(1, chart.x, np.ptp(chart.band[:, 0], axis=0)) == pytest.approx(
        width, rel=0.1
    )


def drawn(model, X, y, weight=None):
    given = {"sample_weight": weight}
    curves = draw(KaplanMeierDisplay, model, X, y, times=7, **given)
    stratum = curves.strata[""]
    (chart,) = stratum.charts.values()
    paper = draw(ProbabilityPlotDisplay, model, X, y, level=None, **given)
    return [
        chart.values,
        chart.band,
        stratum.estimate.steps(chart.x),
        stratum.censoring_times,
        curves.at_risk,
        paper.points[""],
        paper.charts[""].values,
        draw(CalibrationDisplay, model, X, y, time=2, **given).bins,
    ]


@pytest.mark.parametrize("delayed", [False, True])
def test_episodes_and_counts_change_nothing(survivors, delayed):
    model, X, time, event, entry = survivors[0], *(v[:150] for v in survivors[1:])
    y, counts = (
        make_target(time=time, event=event, entry=entry * delayed),
        np.arange(150) % 3,
    )
    rows, episodes = split_follow_up(time, event, entry * delayed)
    expected = drawn(model, X.repeat(counts, axis=0), y.repeat(counts))
    for found in (
        drawn(model, X, y, counts),
        drawn(model, X[rows], episodes, counts[rows]),
    ):
        for one, other in zip(found, expected, strict=True):
            assert_allclose(one, other, atol=1e-3)  # prediction's own precision


def test_numbers_at_risk_and_censoring_marks(survivors):
    y = make_target(time=[0, 2, 4, 5, 10], event=[1, 0, 1, 0, 1], entry=[0, 0, 0, 3, 0])
    display = draw(KaplanMeierDisplay, survivors[0], np.arange(5)[:, None], y)
    assert display.at_risk.iloc[0].to_dict() == {0: 4, 2: 3, 4: 3, 6: 1, 8: 1, 10: 1}
    assert [text.get_text() for text in display.ax_.texts[:3]] == ["4", "3", "3"]
    assert_allclose(display.ax_.collections[-1].get_offsets(), [[2, 0.75], [5, 0.5]])


def test_turnbulls_estimate_is_kaplan_meiers_for_right_censored_rows(survivors):
    _, _, time, event, entry = survivors
    steps = turnbull(read_bounds(make_target(time=time, event=event, entry=entry)))
    expected = KaplanMeierFitter().fit(time, event, entry=entry)
    assert_allclose(steps(time), expected.survival_function_at_times(time), atol=1e-8)


@pytest.mark.parametrize("delayed", [False, True])
def test_turnbulls_estimate_maximises_the_likelihood(delayed):
    rng = np.random.default_rng(0)
    life = np.ceil(5 * rng.weibull(1.5, 300)).clip(max=9)
    entry = rng.integers(3, size=300) * delayed
    lower = np.maximum(life - rng.integers(1, 4, 300), entry)
    upper = np.where(life < 9, life + rng.integers(2, size=300), np.inf)
    lower, upper, entry = (values[life > entry] for values in (lower, upper, entry))
    points = np.arange(1, 11)
    inside, entered = (
        (points > lower[:, None]) & (points <= upper[:, None]),
        points > entry[:, None],
    )

    def loss(logs):
        mass = special.softmax(logs)
        return -np.log(inside @ mass / (entered @ mass)).sum()

    best = special.softmax(optimize.minimize(loss, np.zeros(10)).x)
    steps = turnbull(read_bounds(make_target(lower=lower, upper=upper, entry=entry)))
    assert_allclose(steps(points[:8]), 1 - best.cumsum()[:8], atol=1e-3)


@pytest.mark.parametrize(
    ("paper", "height"),
    [
        ("weibull", lambda p: np.log(-np.log1p(-p))),
        ("lognormal", special.ndtri),
        ("loglogistic", special.logit),
    ],
)
def test_probability_paper(paper, height):
    time, levels = np.array([3.0, 5, 8, 9, 14]), np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    model = weibull(None, time)
    display = draw(ProbabilityPlotDisplay, model, None, time, paper=paper)
    assert_allclose(display.ax_.lines[1].get_data(), [time, levels])
    assert_allclose(display.ax_.yaxis.get_transform().transform(levels), height(levels))
    x, failed = display.ax_.lines[0].get_data()
    assert_allclose(failed, 1 - model.predict_survival_function(None)(x)[0], atol=1e-3)


def test_inspections_are_drawn_at_the_ends_of_their_intervals(survivors):
    X, counts = np.zeros((3, 1)), [10, 30, 60]
    for y in (
        make_target(lower=[0, 1, 2], upper=[1, 2, np.inf]),
        make_target(time=[1, 2, 2], event=[1, 1, 0], resolution=1),
    ):
        given = survivors[0], X, y
        paper = draw(ProbabilityPlotDisplay, *given, sample_weight=counts)
        assert_allclose(paper.points[""], [[1, 2], [0.1, 0.4]])
        curves = draw(KaplanMeierDisplay, *given, sample_weight=counts)
        assert_allclose(curves.groups[""][1]([1, 2]), [0.9, 0.6])
        bins = draw(CalibrationDisplay, *given, time=2, sample_weight=counts).bins
        wilson = stats.binomtest(40, 100).proportion_ci(method="wilson")
        assert_allclose(bins[["observed", "lower", "upper"]], [[0.4, *wilson]])
    early = draw(CalibrationDisplay, *given, time=1.9, sample_weight=counts)
    assert early.time == 1
    with pytest.raises(ValueError, match="negative time in row 0"):
        draw(KaplanMeierDisplay, survivors[0], X, [-1, 1, 2])


def test_calibration_allows_for_censoring(survivors):
    model, rng = survivors[0], np.random.default_rng(1)
    X, end = rng.normal(size=(3000, 1)), rng.uniform(0, 2, 3000)
    life = np.exp(X[:, 0]) * rng.weibull(1.5, 3000)
    y = make_target(time=np.minimum(life, end), event=life < end)
    bins = draw(CalibrationDisplay, model, X, y, time=1, n_bins=3, level=0.999).bins
    assert (bins["lower"] < bins["predicted"]).all()
    assert (bins["predicted"] < bins["upper"]).all()
    safest = np.argsort(-X[:, 0])[:1000]
    estimate = KaplanMeierFitter(alpha=0.001).fit(y["time"][safest], y["event"][safest])
    risk = 1 - model.predict_survival_function(X[safest])(1).mean()
    assert_allclose(bins.iloc[0, :2], [risk, 1 - estimate.predict(1)], atol=1e-3)
    limits = estimate.confidence_interval_.loc[:1].iloc[-1]
    assert bins["upper"][0] - bins["lower"][0] == pytest.approx(
        np.ptp(limits), rel=0.02
    )
    with pytest.raises(ValueError, match="No row of y is followed until time=50"):
        draw(CalibrationDisplay, model, X, y, time=50, n_bins=1)
