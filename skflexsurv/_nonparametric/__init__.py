"""Model-free estimates: Kaplan–Meier curves and concordance."""
