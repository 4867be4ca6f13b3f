"""Sphinx configuration."""

from importlib.metadata import version as installed_version

from sphinx_gallery.sorting import ExplicitOrder

project = "skflexsurv"
release = installed_version(project)
html_theme = "furo"
html_show_copyright = False

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
default_role = "py:obj"
myst_heading_anchors = 3

autodoc_typehints = "none"  # the docstrings give types and shapes
numpydoc_class_members_toctree = False

# The build runs the scripts in examples/, and fails if one does.
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "analyses",
    "filename_pattern": r"\.py$",
    "within_subsection_order": ExplicitOrder(
        ["clinical_trial.py", "reliability.py", "churn.py"]
    ),
    "capture_repr": (),  # show what is printed, as a terminal would
    "download_all_examples": False,
    "write_computation_times": False,
    "min_reported_time": float("inf"),
    "show_signature": False,
}
