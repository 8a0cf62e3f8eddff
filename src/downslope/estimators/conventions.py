"""What scikit-learn expects of every estimator, with a target or without."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from downslope.estimators.design import Layout


class Estimator(BaseEstimator):  # type: ignore[misc]
    def _keep_layout(self, layout: Layout) -> None:
        self._layout, self.n_features_in_ = layout, layout.n_features
        self.__dict__.pop("feature_names_in_", None)
        if layout.names is not None:
            self.feature_names_in_ = np.array(layout.names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def seed_from(random_state: Any) -> int:
    return (_drawn_once if type(random_state) is int else _drawn)(random_state)


def _drawn(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))


# Seeding a generator takes a sixth of a small fit's time.
_drawn_once = lru_cache(_drawn)
