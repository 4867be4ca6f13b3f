"""Sphinx configuration."""

from importlib.metadata import version as installed_version

project = "skflexsurv"
release = installed_version(project)
html_theme = "furo"
html_show_copyright = False

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autosummary"]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
default_role = "py:obj"
myst_heading_anchors = 3

autodoc_typehints = "none"  # the docstrings give types and shapes
numpydoc_class_members_toctree = False
