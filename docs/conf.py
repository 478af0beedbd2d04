"""Sphinx's settings. `make docs` builds the manual, and fails on any warning."""

import re

from widemargin import __version__

project, release = "widemargin", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = exclude_patterns = ["templates"]
default_role = "code"
myst_heading_anchors = 3

# What these add is described in scikit-learn's and Python's own manuals.
_FOREIGN_BASES = "BaseEstimator, ClassifierMixin, RegressorMixin, OutlierMixin, _MetadataRequester, BaseException"
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": _FOREIGN_BASES,
    "exclude-members": "set_fit_request, set_score_request",
}
napoleon_custom_sections = [("Attributes", "params_style")]  # One entry may name several attributes.
napoleon_use_param = napoleon_use_rtype = False

html_theme, html_title = "furo", "widemargin"
html_static_path, html_css_files = ["static"], ["narrow.css"]
html_show_copyright = html_copy_source = False


def keep_formulas_literal(app, what, name, documented, options, lines):
    """In reStructuredText, |x| would be a substitution and coef_ a link."""
    outside_code = re.compile(r"(^\s*>>>.*|`+[^`]*`+|\\.)|(\||(?<=\w)_\b)")
    lines[:] = [outside_code.sub(lambda found: found[1] or "\\" + found[2], line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", keep_formulas_literal, priority=600)  # After Napoleon has read them.
