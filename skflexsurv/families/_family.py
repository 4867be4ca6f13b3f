"""What baselines and mixing distributions share: value semantics and look-up."""

import math
import pickle
from abc import ABC
from collections.abc import Mapping
from numbers import Real
from typing import TypeVar


class Family(ABC):  # noqa: B024
    """An object that is defined by its class and its attributes."""

    def _key(self) -> tuple[type, bytes]:
        # A snapshot, so that a cache is not misled by a subclass that is mutable.
        return type(self), pickle.dumps(sorted(vars(self).items()))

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
    if isinstance(value, base):
        return value  # type: ignore[return-value]
    raise ValueError(
        f"{argument} must be one of {', '.join(map(repr, registry))} or an instance of "
        f"skflexsurv.families.{base.__name__}; got {value!r}."
    )


def check_number(name: str, value: object, *, positive: bool = True) -> None:
    """Raise unless the value is a finite real number."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and (0 if positive else -math.inf) < value < math.inf):  # type: ignore[operator]
        kind = "positive, finite" if positive else "finite"
        raise ValueError(f"{name} must be a {kind} number; got {value!r}.")
