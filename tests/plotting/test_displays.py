"""What the displays draw."""

import io

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from matplotlib import pyplot as plt
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis

from skflexsurv import (
    BayesianTwoPieceAFT,
    RMWAFTRegressor,
    compare,
    contrast,
    make_target,
    metrics,
)
from skflexsurv import summary as summarise
from skflexsurv.plotting import (
    CalibrationDisplay,
    ComparisonDisplay,
    ContrastDisplay,
    ErrorDensityDisplay,
    GroupEffectsDisplay,
    KaplanMeierDisplay,
    OutlierDisplay,
    ProbabilityPlotDisplay,
    ResidualDisplay,
    ResidualLifeDisplay,
    SurvivalCurveDisplay,
    TimeRatioDisplay,
    TraceDisplay,
)
from tests.estimators.cases import fit
from tests.prediction.cases import fitted


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def search():
    model, X, y = fitted("rmw_gamma")
    X = pd.DataFrame(10 * X, columns=["age", "dose", "size"])
    return (
        GridSearchCV(make_pipeline(StandardScaler(), clone(model)), {}, cv=2).fit(X, y),
        X,
        y,
    )


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def band_at(collection, x):
    vertices = collection.get_paths()[0].vertices
    heights = vertices[vertices[:, 0] == x, 1]
    return heights.min(), heights.max()


def test_every_display_renders_from_a_search_on_a_new_figure(search):
    model, X, y = search
    for display in (
        SurvivalCurveDisplay.from_estimator(model, X[:2]),
        ResidualLifeDisplay.from_estimator(model, X[:2]),
        KaplanMeierDisplay.from_estimator(model, X, y),
        CalibrationDisplay.from_estimator(model, X, y, time=20),
        ProbabilityPlotDisplay.from_estimator(model, X, y),
        ContrastDisplay.from_estimator(model, X[:2], X[2:4]),
        TimeRatioDisplay.from_estimator(model),
        ComparisonDisplay.from_estimators(
            {"search": model, "Weibull": fitted("rmw_none")[0]}
        ),
        OutlierDisplay.from_estimator(model),
        ResidualDisplay.from_estimator(model),
        ErrorDensityDisplay.from_estimator(model),
        TraceDisplay.from_estimator(model),
    ):
        last = np.ravel(display.ax_)[-1]
        assert last.get_xlabel()
        assert last.get_ylabel() or isinstance(display, TimeRatioDisplay)
        display.figure_.savefig(io.BytesIO(), dpi=40)
        plt.close(display.figure_)
        other = Figure()
        assert display.plot(other.subplots()).figure_ is other


@pytest.mark.parametrize("kind", ["survival", "hazard", "cumulative_hazard"])
def test_curves_and_bands(search, ax, kind):
    model, X, _ = search
    times = [10.0, 20.0, 40.0]
    SurvivalCurveDisplay.from_estimator(
        model, X[:2], kind=kind, times=times, level=0.8, labels=["a", "b"], ax=ax
    )
    curves = model.best_estimator_.predict_survival_function(X[:2])
    cumulative = model.best_estimator_.predict_cumulative_hazard_function(X[:2])
    values, band = {
        "survival": (curves, curves.interval),
        "hazard": (curves.hazard, curves.hazard_interval),
        "cumulative_hazard": (cumulative, cumulative.interval),
    }[kind]
    assert_allclose([line.get_ydata() for line in ax.lines], values(times))
    assert_allclose(band_at(ax.collections[1], 20), np.array(band(20, level=0.8))[:, 1])
    assert legend(ax) == ["a", "b"]


def test_the_plot_method_of_curves(ax):
    model, X, y = fitted("heavy_tails")
    curves = model.predict_survival_function(X)
    assert curves[0].residual_life(5).plot(ax, color="red", label="mine") is ax
    assert (ax.get_xlabel(), legend(ax)) == ("Time remaining", ["mine"])
    assert ax.get_xlim()[1] <= y["time"].max()
    ax.clear()
    curves[:20].plot(ax)
    assert (len(ax.lines), len(ax.collections), ax.get_legend()) == (20, 0, None)
    with pytest.raises(ValueError, match="1 labels for 2 curves"):
        curves[:2].plot(ax, labels=["one"])


def test_residual_life(ax):
    model, X, _ = fitted("logistic")
    ResidualLifeDisplay.from_estimator(model, X[:2], elapsed=[0, 10, 30], ax=ax)
    expected = model.predict_residual_life(X[:2], 10, [0.25, 0.5, 0.75])
    assert_allclose([line.get_ydata()[1] for line in ax.lines], expected[:, 1])
    assert_allclose(band_at(ax.collections[1], 10), expected[1, ::2])


@pytest.mark.parametrize("delayed", [False, True])
def test_kaplan_meier_by_group_with_weights(ax, delayed):
    model, X, y = fitted("logistic")
    time, event, weight = np.ceil(y["time"]) + 1, y["event"], 1 + np.arange(len(y)) % 3
    entry = np.minimum(time - 1, 1 + np.arange(len(y)) % 7) * delayed
    high = X[:, 0] > 0
    KaplanMeierDisplay.from_estimator(
        model,
        X,
        make_target(time=time, event=event, entry=entry),
        groups=np.where(high, "high", "low"),
        sample_weight=weight,
        ax=ax,
    )
    assert legend(ax) == [
        "high: model",
        "high: Kaplan–Meier",
        "low: model",
        "low: Kaplan–Meier",
    ]
    rows = np.flatnonzero(high).repeat(weight[high])
    expected = KaplanMeierFitter().fit(time[rows], event[rows], entry=entry[rows])
    x, steps = ax.lines[1].get_data()
    assert_allclose(steps, expected.survival_function_at_times(x), atol=1e-12)
    x, smooth = ax.lines[0].get_data()
    curves = model.predict_survival_function(X[rows])
    if delayed:  # the mean hazard of those at risk, in short steps
        fine = np.arange(x[0], 60, 0.25)
        at_risk = (entry[rows, None] <= fine[:-1]) & (time[rows, None] > fine[:-1])
        steps = np.average(np.diff(curves.cumulative_hazard(fine)), 0, at_risk)
        assert_allclose(
            np.interp(fine[1:], x, smooth), np.exp(-steps.cumsum()), atol=0.003
        )
    else:
        assert_allclose(smooth, curves(x).mean(axis=0), atol=0.002)


def test_time_ratios(search, ax):
    model = search[0]
    TimeRatioDisplay.from_estimators(
        {"a": model, "b": model}, features=["size", "age"], level=0.8, ax=ax
    )
    summary = model.best_estimator_[-1].summary(level=0.8).iloc[[3, 1]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["size", "age"]
    assert legend(ax) == ["a", "b"]
    assert_allclose(ax.lines[0].get_xdata(), summary["time_ratio"])
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert_allclose(ends, summary[["time_ratio_lower", "time_ratio_upper"]])
    with pytest.raises(ValueError, match="weight"):
        TimeRatioDisplay.from_estimator(model, features=["weight"], ax=ax)
    assert len(TimeRatioDisplay.from_estimator(fitted("wide")[0], ax=ax).ratios) == 30


def test_comparison_marks_a_missing_bayes_factor(ax):
    models = {name: fitted(name)[0] for name in ("logistic", "normal", "rmw_none")}
    ComparisonDisplay.from_estimators(models, reference="logistic", ax=ax)
    table = compare(models, reference="logistic")
    lines = {line.get_label(): line for line in ax.lines}
    expected = table.loc["normal", ["log_pseudo_bayes_factor", "log_bayes_factor"]]
    assert_allclose(lines["normal"].get_xydata()[0], expected.astype(float))
    x = lines["rmw_none (no Bayes factor)"].get_xdata()
    assert_allclose(x, table.loc["rmw_none", "log_pseudo_bayes_factor"])


def test_outliers(ax):
    model, _, y = fitted("rmw_exponential")
    OutlierDisplay.from_estimator(model, ax=ax)
    factors = model.outliers()["log_bayes_factor"]
    assert_allclose(ax.lines[0].get_ydata(), factors[y["event"]])
    assert_allclose(ax.lines[1].get_xdata(), np.flatnonzero(~y["event"]))
    assert ax.texts[0].get_text() == str(factors.argmax())


@pytest.mark.parametrize("kind", ["quantile", "cox_snell"])
def test_residuals_of_the_true_model_follow_the_line(ax, kind):
    ResidualDisplay.from_estimator(fitted("logistic")[0], kind=kind, ax=ax)
    x, y = ax.lines[0].get_data()
    assert np.median(np.abs(x - y)) < 0.1
    assert np.ptp(x) > 2


def test_residuals_against_the_linear_predictor(ax):
    model, X, y = fitted("logistic")
    ResidualDisplay.from_estimator(model, kind="deviance", ax=ax)
    expected = np.column_stack(
        [X @ model.coef_ + model.intercept_, model.residuals("deviance")]
    )
    assert_allclose(ax.lines[0].get_xydata(), expected[y["event"]])


def test_error_density_and_its_symmetric_version(ax):
    model = fitted("left_wall")[0]
    ErrorDensityDisplay.from_estimator(model, ax=ax)
    (x, symmetric), (_, density) = (line.get_data() for line in ax.lines)
    scale = model.posterior_["scale"].ravel()
    assert_allclose(symmetric, stats.norm.pdf(x[:, None], scale=scale).mean(axis=1))
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.02)
    assert np.trapezoid(density[x > 0], x[x > 0]) > 0.8


def test_traces(search, ax):
    model = search[0]
    display = TraceDisplay.from_estimator(model, parameters=["dose", "shape"], ax=ax)
    posterior = model.best_estimator_[-1].posterior_
    assert [panel.get_ylabel() for panel in display.ax_] == ["dose", "shape"]
    assert_allclose(display.ax_[0].lines[0].get_ydata(), posterior["coef"][0, :, 1])
    assert_allclose(display.ax_[1].lines[0].get_ydata(), posterior["shape"][0])
    with pytest.raises(ValueError, match="3 axes for 2 parameters"):
        display.plot(Figure().subplots(3))


def test_refusals(ax):
    model, X, y = fitted("logistic")
    with pytest.raises(NotFittedError):
        TraceDisplay.from_estimator(clone(model), ax=ax)
    with pytest.raises(TypeError, match="got CoxPHSurvivalAnalysis"):
        SurvivalCurveDisplay.from_estimator(CoxPHSurvivalAnalysis().fit(X, y), X, ax=ax)
    with pytest.raises(TypeError, match="need RMWAFTRegressor"):
        OutlierDisplay.from_estimator(model, ax=ax)
    with pytest.raises(ValueError, match="kind must be one of"):
        SurvivalCurveDisplay.from_estimator(model, X, kind="odds", ax=ax)
    with pytest.raises(ValueError, match="net survival"):
        KaplanMeierDisplay.from_estimator(
            model, X, make_target(time=y["time"], background_hazard=0.1), ax=ax
        )
    with pytest.raises(ValueError, match="no groups"):
        GroupEffectsDisplay.from_estimator(model, ax=ax)


def test_time_ratios_that_overflow_can_be_drawn(ax):
    model, X, y = fitted("logistic")
    model = clone(model).fit(X * [1e-6, 1, 1], y)
    display = TimeRatioDisplay.from_estimator(model, ax=ax)
    assert display.ratios["time_ratio"].iloc[0] == np.inf
    assert len(ax.lines[0].get_xdata()) == 3
    assert 1e-3 < ax.get_xlim()[0] < ax.get_xlim()[1] < 1e3
    display.figure_.savefig(io.BytesIO())


def test_the_summary_of_a_search_has_its_features_names(search):
    model = search[0].best_estimator_[-1]
    table = summarise(search[0], level=0.8)
    assert list(table.index[:4]) == ["intercept", "age", "dose", "size"]
    assert_allclose(table["lower"], model.summary(level=0.8)["lower"])
    assert list(model.coef_names_) == ["x0", "x1", "x2"]


@pytest.mark.parametrize(
    ("quantity", "kind", "label"),
    [
        ("hazard", "ratio", "Hazard ratio"),
        ("survival", "difference", "Difference in survival"),
    ],
)
def test_contrasts(ax, quantity, kind, label):
    model, X, _ = fitted("logistic")
    arms, times = (X[:5] + 1, X[:5]), [10.0, 20, 40]
    ContrastDisplay.from_estimator(
        model, *arms, quantity=quantity, times=times, level=0.8, ax=ax
    )
    a, b = (model.predict_survival_function(arm).average() for arm in arms)
    expected = contrast(a, b, quantity, times, kind, 0.8)
    assert_allclose(ax.lines[0].get_ydata(), expected["median"])
    assert_allclose(band_at(ax.collections[0], 20), expected.iloc[1, 1:3])
    assert ax.get_ylabel() == label


def test_group_effects_are_drawn_in_order(ax):
    rng, site = np.random.default_rng(0), np.tile(["b", "c", "a"], 30)
    time = np.exp(np.tile([0, -1, 1], 30) + 0.3 * rng.logistic(size=90))
    X = pd.DataFrame({"site": site})
    model = fit(
        BayesianTwoPieceAFT, X, time, group_feature="site", skew=0.0, n_draws=200
    )
    GroupEffectsDisplay.from_estimator(model, level=0.5, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["c", "b", "a"]
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert_allclose(
        ends, model.group_effects(level=0.5).loc[["c", "b", "a"], ["lower", "upper"]]
    )
    assert len(ResidualDisplay.from_estimator(model, kind="deviance", ax=ax).x) == 90


def test_counts_give_the_residual_plot_of_a_row_for_each_unit(ax):
    rng = np.random.default_rng(0)
    life, end = 500 * rng.weibull(1.5, 2000), rng.choice([200, 400, 600], 2000)
    units = make_target(time=np.minimum(life, end), event=life < end)
    rows, counts = np.unique(units, return_counts=True)
    for y, weight in ((units, None), (rows, counts)):
        model = fit(RMWAFTRegressor, None, y, weight, mixing="none", n_draws=200)
        display = ResidualDisplay.from_estimator(model, ax=ax)
        assert len(display.y) == 2000
        assert stats.kstest(display.y, "norm").pvalue > 0.001


def test_the_residuals_of_many_rows_need_few_draws(ax, monkeypatch):
    model = fitted("large")[0]
    monkeypatch.setattr("skflexsurv._assessment.residuals.MANY_ROWS", 1000)
    rough = ResidualDisplay.from_estimator(model, ax=ax).y
    assert_allclose(rough, np.sort(model.residuals("quantile")), atol=0.05)


def test_infinite_medians_break_no_scorer_residual_or_plot(ax):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1))
    cured = rng.logistic(size=300) < 1 + 2 * X[:, 0]
    time = np.where(cured, 9, rng.weibull(2, 300))
    y = make_target(time=time, event=~cured)
    model = fit(
        RMWAFTRegressor, X, y, mixing="none", cure="all", response="time", n_draws=200
    )
    assert 0.5 < np.isinf(model.predict(X)).mean() < 1
    for scorer in (metrics.concordance_ipcw_score, metrics.dynamic_auc_score):
        assert scorer(model, X, y) > 0.75
    assert metrics.neg_integrated_brier_score(model, X, y) > -0.2
    for kind in ("quantile", "cox_snell", "martingale", "deviance"):
        assert np.isfinite(
            ResidualDisplay.from_estimator(model, kind=kind, ax=ax).y
        ).all()
    for draw in (
        lambda ax: ResidualLifeDisplay.from_estimator(model, [[-2], [2]], ax=ax),
        lambda ax: ResidualLifeDisplay.from_estimator(model, [[3]], ax=ax),
        lambda ax: SurvivalCurveDisplay.from_estimator(model, [[3]], ax=ax),
        lambda ax: ContrastDisplay.from_estimator(
            model, [[1]], [[-1]], quantity="quantile", ax=ax
        ),
        lambda ax: KaplanMeierDisplay.from_estimator(model, X, y, ax=ax),
        lambda ax: ProbabilityPlotDisplay.from_estimator(model, X, y, ax=ax),
    ):
        display = draw(Figure().subplots())
        display.figure_.draw_without_rendering()
        assert np.isfinite(display.ax_.get_ylim()).all()


def test_overlaid_models_have_their_own_names_and_colours(ax):
    model, X, y = fitted("logistic")
    for _ in range(2):
        KaplanMeierDisplay.from_estimator(model, X, y, level=None, ax=ax)
    assert legend(ax) == [
        "BayesianTwoPieceAFT",
        "Kaplan–Meier",
        "BayesianTwoPieceAFT (2)",
    ]
    assert len({to_hex(ax.lines[k].get_color()) for k in (0, 2)}) == 2
    ax.clear()
    many = dict.fromkeys(range(11), model)
    KaplanMeierDisplay.from_estimators(many, X, y, level=None, times=[0, 500], ax=ax)
    assert len({to_hex(line.get_color()) for line in ax.lines}) == 12
    assert ax.get_xlim() == (0, max(500, y["time"].max()))
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().x0 >= ax.get_window_extent().x1


def test_residuals_with_a_background_hazard_follow_the_line(ax):
    rng = np.random.default_rng(0)
    rate = rng.uniform(0.2, 2, 1000)
    disease, other = rng.weibull(2, 1000), rng.exponential(1 / rate)
    y = make_target(time=np.minimum(disease, other), background_hazard=rate)
    model = fit(RMWAFTRegressor, None, y, mixing="none", n_draws=200)
    assert stats.kstest(model.residuals("quantile"), "norm").pvalue > 0.001
    display = ResidualDisplay.from_estimator(model, kind="martingale", ax=ax)
    assert_allclose(display.y, model.residuals("martingale"))
    error = 4.5 * np.sqrt(2 * 0.25 / 1000)
    assert display.censored.mean() == pytest.approx(np.mean(other < disease), abs=error)
    display = ResidualDisplay.from_estimator(model, kind="cox_snell", ax=ax)
    assert np.median(np.abs(display.x - display.y)) < 0.1
