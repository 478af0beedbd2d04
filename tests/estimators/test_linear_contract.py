"""scikit-learn's estimator checks, with no exemption."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.samples import may_be_degenerate
from widemargin import LinearSVC, LinearSVR

ESTIMATORS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVR(),
    LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.1),
]


@parametrize_with_checks(ESTIMATORS)
@may_be_degenerate
def test_estimator_checks(estimator, check):
    check(estimator)
