"""Several models as one: pools, stacking and competing risks."""
