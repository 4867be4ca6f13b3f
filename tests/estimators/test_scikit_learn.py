"""The estimators inside scikit-learn's tools."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import QuantileRegressor
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from sksurv.datasets import load_veterans_lung_cancer

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    RMWAFTRegressor,
    make_target,
)
from skflexsurv._estimators.unwrap import final_estimator, transform_to_final
from skflexsurv.families import BASELINES, MIXINGS, StudentT
from skflexsurv.metrics import log_score
from tests.estimators.cases import (
    CLASSES,
    N_DRAWS,
    assert_same_draws,
    every_class,
    fit,
    right_censored,
    simulate,
)

X, Y = right_censored()
MONTE_CARLO = "Weights and repeated rows give one posterior, but different draws."


@pytest.mark.filterwarnings("ignore::skflexsurv.PriorWarning")  # tiny, exact data
@parametrize_with_checks(
    [cls(n_draws=200) for cls in CLASSES],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": MONTE_CARLO,
        "check_sample_weight_equivalence_on_sparse_data": MONTE_CARLO,
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@every_class
def test_column_names_are_checked(cls):
    check_dataframe_column_names_consistency(cls.__name__, cls(n_draws=200))


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [
        (BayesianTwoPieceAFT, "family", "weibull"),
        (BayesianTwoPieceAFT, "family", StudentT),
        (BayesianTwoPieceAFT, "skew", 1.0),
        (BayesianTwoPieceAFT, "skew", nan),
        (BayesianTwoPieceAFT, "skew_prior", (1, 0)),
        (BayesianTwoPieceAFT, "skew_prior", (1, 2, 3)),
        (BayesianTwoPieceAFT, "skew_prior", "jeffreys"),
        (BayesianTwoPieceAFT, "response", "hazard"),
        (BayesianTwoPieceRegressor, "scale_prior_power", -1),
        (BayesianTwoPieceRegressor, "skew_parameterization", "gamma"),
        (BayesianTwoPieceRegressor, "coef_prior", 0),
        (BayesianTwoPieceRegressor, "coef_prior", inf),
        (RMWAFTRegressor, "mixing", None),
        (RMWAFTRegressor, "mixing", "normal"),
        (RMWAFTRegressor, "shape", 0),
        (RMWAFTRegressor, "shape_prior", ("a", 1)),
        (RMWAFTRegressor, "cv_prior", "flat"),
        (RMWAFTRegressor, "cv_prior_mean", 1),
        (RMWAFTRegressor, "n_draws", 1000.0),
        (RMWAFTRegressor, "sampler", "nuts"),
        (RMWAFTRegressor, "n_jobs", 0),
        (RMWAFTRegressor, "random_state", -1),
    ],
)
def test_a_bad_parameter_is_named(cls, name, value):
    with pytest.raises(ValueError, match=name):
        cls(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("cls", "params", "estimated", "fixed"),
    [
        (BayesianTwoPieceAFT, {"family": "student_t"}, "scale skew df", {}),
        (
            BayesianTwoPieceRegressor,
            {"family": StudentT(df=4), "skew": 0.6},
            "scale",
            {"df": 4, "skew": 0.6},
        ),
        (
            BayesianTwoPieceAFT,
            {"skew": 0.6, "skew_parameterization": "inverse_scale"},
            "scale",
            {"skew": 0.5},
        ),
        (RMWAFTRegressor, {}, "shape theta", {}),
        (RMWAFTRegressor, {"mixing": "none", "shape": 2}, "", {"shape": 2}),
    ],
)
def test_point_attributes_are_those_the_model_has(cls, params, estimated, fixed):
    model = fit(cls, X, Y).set_params(**params).fit(X, Y)
    expected = dict(fixed)
    for name in ["intercept", "coef", *estimated.split()]:
        assert np.prod(model.posterior_[name].shape[:2]) == N_DRAWS
        expected[name] = np.median(model.posterior_[name], axis=(0, 1))
    for name in ("intercept", "coef", "scale", "skew", "df", "shape", "theta"):
        assert_allclose(getattr(model, f"{name}_", nan), expected.get(name, nan))


@every_class
@pytest.mark.parametrize("seed", [int, np.random.RandomState, np.random.default_rng])
def test_a_seed_fixes_the_draws(cls, seed):
    first, again, other = (fit(cls, X, Y, random_state=seed(s)) for s in (1, 1, 2))
    assert_array_equal(first.coef_, again.coef_)
    assert first.intercept_ != other.intercept_


def test_a_clone_keeps_a_family_object_and_drops_the_fit():
    model = fit(BayesianTwoPieceAFT, X, Y, family=StudentT(df=3), skew_prior=[1, 2])
    copy = clone(model)
    assert vars(copy) == model.get_params()
    assert_same_draws(copy.fit(X, Y), model)


def veterans_pipeline(model, **encoding):
    X, y = load_veterans_lung_cancer()
    columns = make_column_transformer(
        (OneHotEncoder(**encoding), ["Celltype", "Treatment"]),
        (StandardScaler(), ["Karnofsky_score"]),
        verbose_feature_names_out=False,
    )
    return Pipeline([("columns", columns), ("model", model)]), X, y


def test_a_search_swaps_estimators_and_does_not_depend_on_its_workers():
    options = {"n_draws": N_DRAWS, "random_state": 0}
    pipeline, X, y = veterans_pipeline(BayesianTwoPieceAFT(**options))
    grid = [
        {"model__family": ["logistic", StudentT(df=4)]},
        {
            "model": [RMWAFTRegressor(mixing="none", **options)],
            "model__shape": ["estimate", 4.0],
        },
    ]
    cv = KFold(3, shuffle=True, random_state=0)
    serial, parallel = (
        GridSearchCV(pipeline, grid, scoring=log_score, cv=cv, n_jobs=jobs).fit(X, y)
        for jobs in (None, 2)
    )
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (serial, parallel)))
    assert serial.cv_results_["rank_test_score"][-1] == 4  # the shape is near 1
    curves = parallel.best_estimator_.predict_survival_function(X[:3])
    assert curves([30, 90]).shape == (3, 2)


@every_class
@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_set_output_carries_names_to_the_summary(cls, container):
    pipeline, X, y = veterans_pipeline(cls(random_state=0), sparse_output=False)
    pipeline.set_output(transform=container).fit(X, y)
    assert "Karnofsky_score" in pipeline[-1].summary().index
    assert pipeline[-1].feature_names_in_[0] == "Celltype_adeno"


def test_wrappers_are_seen_through():
    model = RMWAFTRegressor(n_draws=200, random_state=0)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), "passthrough", model), {}, cv=2
    )
    outer = make_pipeline(FunctionTransformer(np.tanh), search).fit(X, Y)
    estimator, rows = transform_to_final(FrozenEstimator(outer), X)
    assert estimator is final_estimator(outer) is search.best_estimator_[-1]
    assert_array_equal(estimator.predict(rows), outer.predict(X))
    with pytest.raises(ValueError, match="refit=True"):
        final_estimator(clone(search))


@every_class
def test_inspection_tools(cls):
    noise = np.random.default_rng(1).normal(size=120)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "noise": noise})
    model = fit(cls, frame, Y)
    for scoring in (None, log_score):
        importance = permutation_importance(
            model, frame, Y, scoring=scoring, n_repeats=3, random_state=0
        ).importances_mean
        assert abs(importance[2]) < importance[:2].min() / 5
    dependence = partial_dependence(model, frame, ["a"], grid_resolution=4)
    at_first = model.predict(frame.assign(a=dependence["grid_values"][0][0]))
    assert dependence["average"][0, 0] == pytest.approx(at_first.mean())
    longer = -1 if model._predict_risk_score else 1
    assert (longer * np.diff(dependence["average"]) > 0).all()


@every_class
@pytest.mark.parametrize("scoring", [None, log_score])
def test_weights_are_routed_to_fit_and_score(cls, scoring):
    weight = np.arange(120) % 4
    expected = []
    for train, test in KFold(2).split(X):
        model = fit(cls, X[train], Y[train], weight[train])
        score = scoring or cls.score
        expected.append(score(model, X[test], Y[test], sample_weight=weight[test]))
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(FunctionTransformer(), model)
        found = cross_val_score(
            pipeline, X, Y, scoring=scoring, cv=2, params={"sample_weight": weight}
        )
    assert_allclose(found, expected)


def censored_targets():
    """Return 160 rows of one model, and each way of observing them."""
    X, time, _ = simulate(160)
    lower, upper = 2.0 ** np.floor(np.log2(time)), 2.0 ** np.ceil(np.log2(time))
    kind = np.arange(160) % 3
    ones = np.ones(160)
    mixed = make_target(
        lower=np.choose(kind, [time, lower, np.where(time > 7, 7, nan)]),
        upper=np.choose(kind, [time, upper, np.where(time > 7, nan, 7)]),
        entry=np.where((time > 2) & (kind == 1), 2, -inf),
    )
    return X, {
        "right": (make_target(time=time.clip(max=14), event=time < 14), ones),
        "left": (
            make_target(lower=np.where(time > 4, time, nan), upper=time.clip(4)),
            ones,
        ),
        "interval": (make_target(lower=lower, upper=upper), ones),
        "entry": (
            make_target(time=time, entry=np.where(kind * time > 4, 2, -inf)),
            ones,
        ),
        "mixed and weighted": (mixed, np.arange(160) % 4),
    }


MODELS = [
    *(BayesianTwoPieceAFT(family=name) for name in BASELINES),
    *(RMWAFTRegressor(mixing=name) for name in MIXINGS),
    *(BayesianTwoPieceRegressor(family=name) for name in BASELINES),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("kind", censored_targets()[1])
def test_every_family_learns_from_every_kind_of_censoring(model, kind):
    X, targets = censored_targets()
    y, weight = targets[kind]
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(model).set_params(n_draws=400, random_state=0)
        model.set_fit_request(sample_weight=True)
        informed, blind = (
            cross_val_score(
                model,
                rows,
                y,
                scoring=log_score,
                cv=2,
                params={"sample_weight": weight},
            )
            for rows in (X, np.ones((160, 1)))
        )
    assert np.isfinite(blind).all()
    assert informed.mean() > blind.mean()


@pytest.mark.parametrize("q", [0.1, 0.5, 0.8])
def test_laplace_errors_give_quantile_regression(q):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, size=(800, 2))
    y = X @ [1, -2] + (1 + X[:, 0]) * rng.normal(size=800)  # slopes differ by quantile
    model = BayesianTwoPieceRegressor(family="laplace", skew=2 * q - 1, random_state=0)
    peer = QuantileRegressor(quantile=q, alpha=0).fit(X, y)
    expected = np.append(peer.intercept_, peer.coef_)
    mle = model.fit(X, y).point_estimate("mle")
    assert_allclose(mle[["intercept", "x0", "x1"]], expected, atol=0.02)
    sd = model.summary()["sd"][["intercept", "x0", "x1"]]
    assert (np.abs(np.append(model.intercept_, model.coef_) - expected) < sd).all()


@pytest.mark.parametrize("family", ["student_t", StudentT(df_prior=5.0)])
def test_a_search_reaches_the_parameters_of_a_family(family):
    X, y = right_censored()
    model = BayesianTwoPieceAFT(family=family, n_draws=400, random_state=0)
    grid = {"bayesiantwopieceaft__family__df": [4]}
    best = GridSearchCV(make_pipeline(model), grid, cv=2).fit(X, y).best_estimator_[-1]
    assert best.df_ == 4
    assert best.family.df_prior == (10 if isinstance(family, str) else 5)
    assert model.family is family
    with pytest.raises(ValueError, match="no parameter 'nu'"):
        model.set_params(family__nu=4)
