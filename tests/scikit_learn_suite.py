"""A pytest plugin that runs scikit-learn's own SVM tests against our classes:

    pytest -p tests.scikit_learn_suite --pyargs sklearn.svm.tests
"""

import fnmatch

import sklearn.svm

import widemargin

for name in sklearn.svm.__all__:
    setattr(sklearn.svm, name, getattr(widemargin, name))

DESELECTED = {}


def pytest_collection_modifyitems(config, items):
    dropped = [item for item in items if any(fnmatch.fnmatchcase(item.name, pattern) for pattern in DESELECTED)]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]
