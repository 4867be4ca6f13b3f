"""What baselines and mixing distributions share: value semantics and look-up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from numbers import Real
from pickle import dumps
from typing import TypeVar, cast

from skflexsurv._typing import FloatArray


class Family(ABC):
    """An object that is defined by its class and its attributes."""

    def _key(self) -> tuple[Hashable, ...]:
        """Return a snapshot of the value; arrays and the like count by content."""
        return type(self), *(
            value if isinstance(value, Real | str) or callable(value) else dumps(value)
            for _, value in sorted(vars(self).items())
        )

    @abstractmethod
    def _log_total_mass(self) -> FloatArray:
        """Return the log of the density's integral, by quadrature."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"


FamilyT = TypeVar("FamilyT", bound=Family)


def look_up(
    value: object, registry: Mapping[str, type[FamilyT]], base: type, argument: str
) -> FamilyT:
    """Return the family that a name stands for, or the object itself."""
    if isinstance(value, str) and value in registry:
        return registry[value]()
    if not (isinstance(value, Family) and isinstance(value, base)):
        raise ValueError(
            f"{argument} must be one of {', '.join(map(repr, registry))} or an "
            f"instance of skflexsurv.families.{base.__name__}; got {value!r}."
        )
    if type(value) not in registry.values():
        log_mass = value._log_total_mass().item()
        if not abs(log_mass) < 1e-5:
            raise ValueError(
                f"The density of {argument}={value!r} integrates to "
                f"exp({log_mass:.6g}), not 1. Its logpdf must be normalised, smooth, "
                "and have a single peak."
            )
    return cast(FamilyT, value)


def check_number(name: str, value: object, *, positive: bool = True) -> None:
    """Raise unless the value is a finite real number."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and (0 if positive else -math.inf) < value < math.inf):  # type: ignore[operator]
        kind = "positive, finite" if positive else "finite"
        raise ValueError(f"{name} must be a {kind} number; got {value!r}.")
