"""Seeing through pipelines, searches and recursive feature elimination."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


def layers(model: Any) -> tuple[list[Pipeline], Any]:
    """Return the transformers in front of the innermost estimator, and that one."""
    transformers = []
    while True:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            if len(model) > 1:
                transformers.append(model[:-1])
            model = model[-1]
        elif hasattr(model, "ranking_"):  # a fitted RFE or RFECV
            transformers.append(Pipeline([("selection", model)]))
            model = model.estimator_
        elif hasattr(model, "refit"):
            check_is_fitted(
                model,
                "best_estimator_",
                msg="This %(name)s has no best estimator: fit it, with refit=True.",
            )
            model = model.best_estimator_
        else:
            return transformers, model


def final_estimator(model: Any) -> Any:
    """Return the estimator that makes a pipeline's or a search's predictions."""
    return layers(model)[1]


def transform_to_final(model: Any, X: Any) -> tuple[Any, Any]:
    """Return the final estimator, and ``X`` as that estimator receives it."""
    transformers, estimator = layers(model)
    for pipeline in transformers:
        # Step by step: a slice that ends in a stateless step can look unfitted.
        for _, step in pipeline.steps:
            if step not in (None, "passthrough"):
                X = step.transform(X)
    return estimator, X


def with_feature_names(model: Any) -> Any:
    """Return the final estimator, or a view of it that knows its columns' names."""
    transformers, estimator = layers(model)
    check_is_fitted(estimator)
    if (
        not transformers
        or not hasattr(estimator, "_features")
        or estimator._features.named
    ):
        return estimator
    # A step that cannot name its output raises one of these.
    with suppress(AttributeError, ValueError):
        names: Any = None
        for pipeline in transformers:
            names = pipeline.get_feature_names_out(names)
        view = copy(estimator)
        view._features = replace(view._features, names=list(map(str, names)))
        return view
    return estimator


def summary(model: Any, **options: Any) -> pd.DataFrame:
    """Tabulate the posterior of a pipeline or search, under its features' names.

    Parameters
    ----------
    model : fitted estimator, pipeline or search
    **options
        Passed to the final estimator's ``summary``.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sksurv.datasets import load_whas500
    >>> from skflexsurv import BayesianTwoPieceAFT, summary
    >>> X, y = load_whas500()
    >>> pipe = make_pipeline(StandardScaler(), BayesianTwoPieceAFT(random_state=0))
    >>> list(summary(pipe.fit(X[["age", "bmi"]], y)).index)
    ['intercept', 'age', 'bmi', 'scale', 'skew']
    """
    if not hasattr(estimator := final_estimator(model), "summary"):
        raise TypeError(
            "summary needs an estimator from skflexsurv, or a pipeline or search that "
            f"ends in one; got {type(estimator).__name__}."
        )
    return with_feature_names(model).summary(**options)
