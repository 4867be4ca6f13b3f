import numpy as np
import pytest


@pytest.fixture
def as_engine():
    """Silence floating-point warnings, as the callers of the kernels do."""
    with np.errstate(all="ignore"):
        yield
