"""What an estimator in scikit-learn's style holds, and which inputs it can take."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import resample_engine as rs

_DECLARATIONS = "categorical_features", "categorical_feature", "cat_features"
"""The parameters that name categorical columns in scikit-learn, LightGBM and CatBoost."""


def parts(estimator: Any) -> list[Any]:
    """Return the estimator and the objects in its parameters, those in a search's grid included."""
    found: dict[int, Any] = {}

    def walk(value: Any) -> None:
        if isinstance(value, str | int | float | type | None) or id(value) in found:
            return
        if not isinstance(value, Mapping | list | tuple):
            found[id(value)] = value
        for inner in _contents(value):
            walk(inner)

    walk(estimator)
    return list(found.values())


def _contents(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, Mapping):
        yield from value.values()
    elif hasattr(value, "get_params"):
        yield from value.get_params(deep=False).values()


def takes_columns(estimator: Any, data: Any) -> bool:
    """Return whether the estimator selects or encodes the columns of `data` itself."""
    dtypes = {str(dtype) == "category" for dtype in data.dtypes if dtype.kind not in "biuf"}
    for part in parts(estimator):
        if _is_named(part, "ColumnTransformer", "Encoder", "Vectorizer"):
            return True
        declared = [getattr(part, name, None) for name in _DECLARATIONS]
        by_dtype = [isinstance(each, str) and each == "from_dtype" for each in declared]
        if any(each is not None and not own for each, own in zip(declared, by_dtype)):
            return True
        # These read a Categorical as a category, but cannot read text.
        native = _is_named(part, "LGBMModel") or getattr(part, "enable_categorical", False)
        if (native or any(by_dtype)) and dtypes == {True}:
            return True
    return False


def takes_text(estimator: Any) -> bool:
    """Return whether the estimator starts with a vectorizer, which takes one sequence of texts."""
    while (inner := _first_step(estimator)) is not None:
        estimator = inner
    return _is_named(estimator, "CountVectorizer", "HashingVectorizer")


def _first_step(estimator: Any) -> Any:
    steps = getattr(estimator, "steps", None) or getattr(estimator, "transformer_list", None)
    return steps[0][1] if steps else getattr(estimator, "estimator", None)


def takes_missing(estimator: Any) -> bool:
    """Return whether the estimator holds an imputer, or it or all its innermost parts allow NaN."""
    estimators = [part for part in parts(estimator) if hasattr(part, "fit")]
    if input_tag(estimator, "allow_nan") or any(_is_named(e, "Imputer") for e in estimators):
        return True
    innermost = [e for e in estimators if not any(hasattr(p, "fit") for p in parts(e)[1:])]
    return all(input_tag(each, "allow_nan") for each in innermost)


def input_tag(estimator: Any, name: str) -> bool:
    """Return one of scikit-learn's input tags, or False for an estimator that has none."""
    try:
        return bool(getattr(estimator.__sklearn_tags__().input_tags, name))
    except AttributeError:
        return False


def splits_by_group(splitter: Any) -> bool:
    """Return whether `splitter` is one that may need `groups`: any but scikit-learn's others."""
    if isinstance(splitter, str) or not hasattr(splitter, "split"):
        return False
    return "Group" in type(splitter).__name__ or not is_scikit_learns(splitter)


def is_scikit_learns(part: Any) -> bool:
    return type(part).__module__.startswith("sklearn.")


def _is_named(part: Any, *endings: str) -> bool:
    """Libraries agree on these names, and share no base class for them."""
    return any(kind.__name__.endswith(endings) for kind in type(part).__mro__)


def weights_keyword(estimator: Any) -> str:
    """Return the keyword by which the estimator's `fit` takes the rows' weights."""
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return f"{name}__{weights_keyword(last)}"
    if "sample_weight" in inspect.signature(estimator.fit).parameters:
        return "sample_weight"
    inner = getattr(estimator, "estimator", None) or getattr(estimator, "regressor", None)
    if inner is None:
        raise rs.InputError(
            f"{type(estimator).__name__} cannot take weights=, since its fit has no sample_weight."
        )
    return weights_keyword(inner)
