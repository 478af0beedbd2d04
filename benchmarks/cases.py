"""The cases, by the table they appear in. "z" is standardised and "0–1" is min-max scaled."""

from benchmarks.case import Case
from benchmarks.datasets import Data, bundled, fashion, load, moons, synthetic
from benchmarks.linear import LINEAR_CASES, UNTUNED_CASES
from benchmarks.linear_peers import PEER_CASES
from benchmarks.today import PROBABILITY_CASES, TODAY_CASES

_NO_LIBSVM = ("intelex float32", "intelex float64", "scikit-learn")  # Its adapter takes no class weights.


def _z(name: str) -> Data:
    return load(name).standardised()


def _covtype() -> Data:
    return load("covtype").unit_range().first(50_000).one_against_rest(2)


def _hundred_classes() -> Data:
    return synthetic(10_000, 32, n_informative=24, n_classes=100, n_clusters_per_class=1)


def _rbf(C: float, gamma: float) -> dict[str, float]:
    return {"C": C, "gamma": gamma}


TABLES: dict[str, list[Case]] = {
    "Dense kernel fits": [
        Case("spambase, z", "SVC", _rbf(10, 0.02), lambda: _z("spambase"), quick=True),
        Case("magic04, z", "SVC", _rbf(10, 0.1), lambda: _z("magic04"), quick=True),
        Case("magic04, z", "SVC", _rbf(1000, 0.1), lambda: _z("magic04")),
        Case("magic04, z", "SVC", {"kernel": "poly", "coef0": 1, "C": 1, "gamma": 0.1}, lambda: _z("magic04")),
        Case("adult", "SVC", _rbf(1, 0.05), lambda: load("adult")),
        Case("adult", "SVC", _rbf(100, 0.5), lambda: load("adult")),
        Case("ijcnn1", "SVC", _rbf(32, 2), lambda: load("ijcnn1")),
        Case("covtype, 0–1, 50,000 rows", "SVC", _rbf(32, 32), _covtype),
        Case("letter, z, 26 classes", "SVC", _rbf(16, 0.2), lambda: _z("letter")),
        Case("shuttle, z, 7 classes", "SVC", _rbf(100, 0.5), lambda: _z("shuttle")),
        Case("Fashion-MNIST, even against odd", "SVC", _rbf(10, 0.01), lambda: fashion().even_against_odd()),
        Case("Fashion-MNIST, 10 classes", "SVC", _rbf(10, 0.01), fashion),
    ],
    "Regression, ν, one-class and sparse kernel fits": [
        Case("SVR, cadata, z", "SVR", _rbf(10, 0.5), lambda: _z("cadata").target_over(1e5)),
        Case("NuSVC, magic04, z", "NuSVC", {"nu": 0.35, "gamma": 0.1}, lambda: _z("magic04")),
        Case("NuSVR, abalone, z", "NuSVR", {"nu": 0.5, **_rbf(10, 0.1)}, lambda: _z("abalone"), quick=True),
        Case("OneClassSVM, shuttle, z", "OneClassSVM", {"nu": 0.05, "gamma": 0.1}, lambda: _z("shuttle")),
        Case("SVC, w8a as CSR", "SVC", _rbf(8, 0.05), lambda: load("w8a").as_csr()),
        Case("SVC, news20 as CSR, 20 classes", "SVC", _rbf(10, 1), lambda: load("news20")),
    ],
    "Other data, kernels and settings": [
        Case("khan, 63 × 2,308, 4 classes", "SVC", {}, lambda: load("khan")),
        Case("mammography, z, 2% positive", "SVC", {}, lambda: _z("mammography")),
        Case(
            "mammography, z", "SVC", {"C": 100, "class_weight": "balanced"}, lambda: _z("mammography"), peers=_NO_LIBSVM
        ),
        Case("spambase, unscaled", "SVC", {}, lambda: load("spambase")),
        Case("spambase, z", "SVC", {"kernel": "linear"}, lambda: _z("spambase")),
        Case("magic04, unscaled", "SVC", {}, lambda: load("magic04")),
        Case("magic04, z", "SVC", {"kernel": "sigmoid", "gamma": 0.01}, lambda: _z("magic04")),
        Case("magic04, z", "SVC", _rbf(10, 10), lambda: _z("magic04")),
        Case("ijcnn1", "SVC", {"C": 0.001}, lambda: load("ijcnn1")),
        Case("ijcnn1, 10,000 rows", "SVC", {"C": 1e5}, lambda: load("ijcnn1").first(10_000)),
        Case("letter, z, 26 classes", "SVC", {"kernel": "poly"}, lambda: _z("letter")),
        Case("shuttle, unscaled, 7 classes", "SVC", {}, lambda: load("shuttle")),
        Case(
            "covtype, z, 20,000 rows, 7 classes",
            "SVC",
            {"C": 10},
            lambda: _z("covtype").first(20_000).tested_on(20_000),
        ),
        Case("w8a as CSR", "SVC", {"kernel": "poly", "degree": 2, "coef0": 1}, lambda: load("w8a").as_csr()),
        Case("Fashion-MNIST, z, 10,000 rows, 10 classes", "SVC", {}, lambda: fashion().first(10_000).standardised()),
        Case("SVR, cadata, unscaled", "SVR", {}, lambda: load("cadata")),
        Case("SVR, abalone, z", "SVR", {"C": 1000}, lambda: _z("abalone")),
        Case("OneClassSVM, mammography, z", "OneClassSVM", {}, lambda: _z("mammography")),
    ],
    "Today's data": TODAY_CASES,
    "Today's data, with probabilities": PROBABILITY_CASES,
    "Linear peers": PEER_CASES,
    "Linear fits": LINEAR_CASES,
    "Linear fits, untuned": UNTUNED_CASES,
    "Cases that need no data folder": [
        Case("iris", "SVC", _rbf(1, 0.25), lambda: bundled("iris"), quick=True),
        Case("wine, z", "SVC", _rbf(1, 0.08), lambda: bundled("wine").standardised(), quick=True),
        Case("iris", "SVC", {"kernel": "linear"}, lambda: bundled("iris"), quick=True),
        Case("breast cancer, z", "SVC", {}, lambda: bundled("breast_cancer").standardised(), quick=True),
        Case("SVR, diabetes", "SVR", {"C": 100}, lambda: bundled("diabetes"), quick=True),
        Case("digits", "SVC", _rbf(10, 0.001), lambda: bundled("digits"), quick=True),
        Case(
            "synthetic 10,000 × 20", "SVC", _rbf(1, 0.02), lambda: synthetic(10_000, 20, n_informative=10), quick=True
        ),
        Case("synthetic 10,000 × 384", "SVC", _rbf(1, 0.002), lambda: synthetic(10_000, 384, n_informative=10)),
        Case("synthetic 10,000 × 32, 100 classes", "SVC", {}, _hundred_classes),
        Case("two moons, 20,000 rows", "SVC", {"C": 1000}, lambda: moons(20_000)),
    ],
}
