"""The curves that users hold: a distribution, with names for its rows."""
