"""The posterior as the samplers see it, and its location-scale shortcuts."""
