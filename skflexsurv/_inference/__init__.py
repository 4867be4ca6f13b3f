"""The batched log posterior, its approximation and the samplers."""
