"""A pytest plugin that runs scikit-learn's own SVM tests against our classes:

pytest -p tests.scikit_learn_suite --pyargs sklearn.svm.tests
"""

import fnmatch

import sklearn.svm

import widemargin

for name in sklearn.svm.__all__:
    setattr(sklearn.svm, name, getattr(widemargin, name))

sklearn.svm._bounds.l1_min_c = widemargin.l1_min_c

# Each "difference" is listed in docs/from-scikit-learn.md.
DESELECTED = {
    "test_newrand_*": "private internals: its random numbers",
    "test_gamma_scale": "private attribute _gamma",
    "test_tweak_params": "private attribute _dual_coef_",
    "test_svc_raises_error_internal_representation": "private attribute _n_support",
    "test_linear_svm_convergence_warnings*": "exact iteration count: ours finishes in two",
    "test_*_liblinear_intercept_handling": "difference: the intercept is free by default",
    "test_bad_input*": "difference: a dense-fitted model accepts sparse rows",
    "test_custom_kernel_not_array_input*": "difference: a callable kernel sees only support vectors",
    "test_svr_errors": "difference: a callable kernel's shape is checked, at fit too",
    "test_probability_raises_futurewarning*": "difference: probability is not deprecated",
    "test_svc_nusvc_probA_probB_deprecated*": "difference: probability is not deprecated",
}


def pytest_collection_modifyitems(config, items):
    dropped = [item for item in items if any(fnmatch.fnmatchcase(item.name, pattern) for pattern in DESELECTED)]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]
