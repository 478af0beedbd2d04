"""A search's splits and scorer, and the weights and other metadata that each is given, as in `GridSearchCV`."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from widemargin.runtime.arrays import Array, Indices
from widemargin.training.multiclass.one_vs_one import OneVsOne

_FOLDS, _SEED = 5, 0


def router_of(search: Any) -> MetadataRouter:
    """The search itself fits with the weights. Its splitter and a scorer that was named may ask for more."""
    router = MetadataRouter(owner=search).add_self_request(search)
    if hasattr(search.cv, "split"):
        router.add(splitter=search.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    if search.scoring is not None:
        scorer = check_scoring(search._template(), search.scoring)
        router.add(scorer=scorer, method_mapping=MethodMapping().add(caller="fit", callee="score"))
    return router


def route_metadata(search: Any, scorer: Any, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the splitter and the scorer are each given, of the arguments of `fit`."""
    given = {name: value for name, value in given.items() if value is not None}
    for_splitter = {"groups": given.get("groups")}
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(search, "fit", **given)
        return for_splitter | routed.get("splitter", {}).get("split", {}), routed.get("scorer", {}).get("score", {})
    if others := sorted(given.keys() - {"sample_weight", "groups"}):
        raise TypeError(
            f"fit got {others[0]!r}, which it can pass on only with sklearn.set_config(enable_metadata_routing=True)."
        )
    if "sample_weight" not in given or search.scoring is None:
        return for_splitter, {}
    if _takes_weights(scorer):
        return for_splitter, {"sample_weight": given["sample_weight"]}
    warnings.warn(
        f"The scoring {scorer} does not support sample_weight, so the weights count in the fits but not in the scores.",
        stacklevel=4,
    )
    return for_splitter, {}


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "set_score_request"):  # One of scikit-learn's, which lists the parameters of its metric.
        return "sample_weight" in scorer.get_metadata_routing().score.requests
    return "sample_weight" in inspect.signature(scorer).parameters


def make_splits(
    search: Any, X: Any, y: Array, problems: OneVsOne, options: Mapping[str, Any]
) -> list[tuple[Indices, Indices]]:
    """The training and held-out rows of each fold."""
    if search.cv is not None:
        places, splitter = np.arange(len(y)), check_cv(search.cv, y, classifier=is_classifier(search))
        return [(places[train], places[test]) for train, test in splitter.split(X, y, **options)]
    splitter = (StratifiedKFold if is_classifier(search) else KFold)(_FOLDS, shuffle=True, random_state=_SEED)
    order = _sorted_by_content(problems)
    splits = splitter.split(order, problems.targets[order], **options)
    return [(np.sort(order[train]), np.sort(order[test])) for train, test in splits]


def _sorted_by_content(problems: OneVsOne) -> Indices:
    """An order that follows neither the order in which the rows came, nor their storage, units or origin."""
    keys = [problems.weights]
    if problems.data.choice.has_features:
        keys.append(problems.data.handle.projections())
    return np.lexsort([*keys, problems.targets])
