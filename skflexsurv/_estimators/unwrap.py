"""Seeing through pipelines, searches and recursive feature elimination."""

from typing import Any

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
