WEIGHT_PRIOR = 0.0


def candidates(X, outcomes, **options):
    raise NotImplementedError
