"""Coresets: how they are made, and how they are checked against all the draws."""
