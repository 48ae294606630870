"""Sphinx configuration. Build the manual with `sphinx-build -W docs build/html`."""

import re

from docutils.utils import get_source_line
from sphinx_gallery.sorting import ExplicitOrder

import skcolor

project = "skcolor"
release = skcolor.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
default_role = "literal"
myst_heading_anchors = 2
templates_path = ["_templates"]
exclude_patterns = ["_templates"]

autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

EXAMPLE_ORDER = [
    "plot_color_grid_search.py",
    "plot_region_boosting.py",
    "plot_kernel_combination.py",
    "plot_nested_cross_validation.py",
    "plot_custom_stage.py",
    "plot_color_invariance.py",
    "*",
]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": ExplicitOrder(EXAMPLE_ORDER),
    # Link the names in an example to the API pages, and each API page to its examples.
    "doc_module": ("skcolor",),
    "backreferences_dir": "generated/backreferences",
    "abort_on_example_error": True,
    "capture_repr": (),  # Otherwise a block that ends in a matplotlib call prints its result.
    "download_all_examples": False,
    "remove_config_comments": True,
    "show_signature": False,
    "write_computation_times": False,  # They would be mostly numba's compilation time.
}

html_theme = "pydata_sphinx_theme"
html_title = f"{project} {release}"
html_show_copyright = False
html_show_sourcelink = False
# The manual is flat, so the sidebar lists every page and the header lists none.
html_sidebars = {"**": ["site-navigation"]}
html_theme_options = {"navbar_center": [], "show_toc_level": 2}

# scikit-learn adds these to every estimator, for metadata routing and for DataFrame output.
HIDDEN_METHOD_PATTERN = re.compile(r"set_\w+_request|get_metadata_routing|set_output")


def skip_hidden_method(app, object_type, name, member, is_skipped, options):
    """Return True to omit the member `name`, or None to leave the decision to autodoc."""
    return True if HIDDEN_METHOD_PATTERN.fullmatch(name) else None


def unlink_scikit_learn_reference(app, environment, node, content_node):
    """Render as plain text the links of inherited docstrings into scikit-learn's manual."""
    source, _ = get_source_line(node)
    return content_node if "docstring of sklearn." in (source or "") else None


def setup(app):
    app.connect("missing-reference", unlink_scikit_learn_reference)
    app.connect("autodoc-skip-member", skip_hidden_method)
