import numpy as np
import pandas as pd
import pytest

from statopt.linear_model import Ridge


def test_shards_that_disagree_on_their_columns_are_refused():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("abc"))
    with pytest.raises(ValueError, match=r"X must have the same columns.* shard 1"):
        Ridge().fit([frame[:20], frame[20:][list("cba")]], frame.a)
