"""Docstring entries that several estimators share."""

from inspect import cleandoc
from string import Template
from typing import TypeVar

T = TypeVar("T", bound=type)

_ENTRIES = {
    "two_piece_parameters": """\
family : str or skflexsurv.families.Baseline, default="logistic"
    The symmetric baseline: ``"normal"``, ``"logistic"``, ``"laplace"``,
    ``"student_t"``, ``"generalized_hyperbolic"``, or an object such as
    ``StudentT(df=4)``.
skew : "estimate" or float, default="estimate"
    A number in (-1, 1) fixes the skew, always on the epsilon scale: 0 is the
    symmetric model, and positive values give a longer left tail.
skew_prior : "auto" or (float, float), default="auto"
    The beta prior on ``(1 - skew) / 2``, the errors' mass above their mode.
    ``"auto"`` is Jeffreys' (0.5, 0.5) with the flat prior and (2, 2) with the
    proper prior.
scale_prior_power : float, default=1.0
    The flat prior has density ``scale ** -scale_prior_power``. The proper prior
    does not use it.
skew_parameterization : {"epsilon", "inverse_scale"}, default="epsilon"
    The right and left scales are ``scale * (1 - skew)`` and ``scale * (1 + skew)``,
    or ``scale * skew`` and ``scale / skew``. The likelihood is the same; the
    reported values differ, and so does the prior if ``scale_prior_power != 1``.""",
    "feature_parameters": """\
location_features : selection, default="all"
    The columns that act on the location. A selection is ``"all"``, a list of names or
    positions, a mask, or a callable such as ``make_column_selector(...)``. ``[]``
    selects none.
scale_features : selection, optional
    The columns that act on the log scale. A positive coefficient means more spread,
    and so a smaller Weibull shape.""",
    "cure": """\
cure : bool or selection, default=False
    ``True`` lets a share of the rows never have the event. With a selection, that
    share is logistic in those columns.""",
    "structure_parameters": """\
group_feature : str or int, optional
    A column of labels, which is no covariate. Each group shifts the location by a
    normal random effect. A known group is predicted with its own effect, and an unknown
    or missing one as a new group.
priors : dict, optional
    Frozen continuous SciPy distributions by the names in ``posterior_``, in the user's
    units, such as ``{"coef": {"treated": norm(0, 0.3)}}``. A vector takes one
    distribution for all entries, a list, or a dict by column name or position. The rest
    keep their defaults.""",
    "response": """\
response : {"auto", "time", "risk"}, default="auto"
    What `predict` returns: the median time, or a risk score, which is larger for a
    shorter life. ``"auto"`` gives a risk after a survival target, as scikit-survival
    does, and a time after plain numbers, as scikit-learn does. `predict_median` is
    always a time.""",
    "common_parameters": """\
coef_prior : {"auto", "flat", "proper"} or float, default="auto"
    ``"flat"`` is the papers' improper prior, and raises
    :class:`~skflexsurv.ImproperPosteriorError` unless its posterior is provably
    proper. A number selects the proper prior, with that sd on the coefficients of
    standardised columns and response. ``"proper"`` has an sd of 2.5 or, with fewer than
    ten events for each column, lets the data choose it. ``"auto"`` is flat where that
    is provably proper and there are ten events for each column, and otherwise
    ``"proper"``.
weight_type : {"auto", "frequency", "sampling"}, default="auto"
    How ``sample_weight`` is read. A frequency of 2 stands for the row twice. Sampling
    or propensity weights are multiplied by ``min(1, sum(w) / sum(w ** 2))``, so that
    they claim no more than their effective number of rows. ``"auto"`` reads whole
    numbers as frequencies, and any others as sampling weights.
n_draws : int, default=4000
    Draws kept. Sampling goes on until every parameter's bulk effective sample size
    is at least ``n_draws / 4``, or warns.
sampler : {"auto", "independence", "hmc"}, default="auto"
    None needs tuning. ``"independence"`` is importance sampling alone, and ``"hmc"``
    Hamiltonian chains alone; either can miss mass that ``"auto"`` finds.
store_data : bool, default=False
    Whether a pickle holds the training rows. Without them a loaded model predicts and
    summarises, and `attach_data` restores the rest.
n_jobs : int, optional
    Workers, as in joblib. The draws do not depend on it.
random_state : int, numpy.random.RandomState or numpy.random.Generator, optional
    Seeds the sampler. NumPy's global state is never used.
verbose : "auto" or bool, default="auto"
    Whether to show a progress bar. ``"auto"`` shows one in a terminal or notebook
    once a fit passes about two seconds.""",
    "two_piece_attributes": """\
scale_, skew_ : float
    Posterior medians, or the fixed skew, in ``skew_parameterization``.
df_ : float
    With Student's t only: the posterior median, or the fixed value.""",
    "aft_attributes": """\
cure_intercept_ : float
    With ``cure``: the posterior median log odds of cure where its columns are 0.
cure_coef_ : ndarray
    With a selection for ``cure``: one for each of its coded columns, in the order of X.
unique_times_ : ndarray of shape (n_times,)
    The distinct times of events and censoring in the training data.""",
    "common_attributes": """\
coef_ : ndarray of shape (n_coefficients,)
    Posterior medians in the units of ``X``; 0 for an aliased or unselected column.
coef_names_ : ndarray of shape (n_coefficients,)
    Their names. A categorical column has one for each level but its first, such as
    ``Celltype=large``.
intercept_ : float
    Posterior median.
scale_coef_ : ndarray
    With ``scale_features``: one for each of their coded columns, in the order of X. The
    scale, or the Weibull shape, is then that at the training means.
group_sd_ : float
    With ``group_feature``: the posterior median sd of the groups' effects.
posterior_ : dict of str to ndarray
    Equally weighted draws of each estimated parameter, of shape (chain, draw), or
    (chain, draw, column) for coefficients.
diagnostics_ : Diagnostics
    How the posterior was sampled, and how well.
propriety_ : Propriety
    Which prior was used, and why the posterior is proper.
weight_type_ : {"frequency", "sampling"}
    How the weights were read.
n_features_in_ : int
    The number of columns seen in `fit`.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if ``X`` had names that are all strings.""",
}


def public_estimator(cls: T) -> T:
    """Fill in the shared entries, and make pickles refer to the top-level package."""
    cls.__doc__ = Template(cleandoc(cls.__doc__ or "")).substitute(_ENTRIES)
    cls.__module__ = "skflexsurv"
    return cls
