"""Dask collections on two worker processes, and what happens when those fail."""

import gc
import logging
import os
import signal
import threading
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from distributed import Client, LocalCluster, futures_of, wait
from reference import plain_case
from sharding import assert_same_answer, problem_of, split
from statopt import linear_model as lm
from statopt import minimize
from statopt._shards import _dask

# One cluster serves the whole file.
pytestmark = pytest.mark.xdist_group("dask")

CASE = plain_case("multinomial", 2000, 6, l2=1e-3, fit_intercept=True)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def kill(client, address):
    """Ends a worker's process without warning. Its nanny then starts another."""
    os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)
    until(lambda: address not in client.nthreads())


def stacked(parts, like):
    blocks = [da.from_delayed(part, (np.nan, like.shape[1]), meta=like[:0]) for part in parts]
    return da.concatenate(blocks)


@pytest.mark.parametrize("sparse", [False, True])
def test_sorted_uneven_empty_and_differently_chunked(client, sparse):
    order = np.argsort(CASE.y)
    case = CASE.but(X=CASE.X[order], y=CASE.y[order], sample_weight=np.arange(2000.0) % 3)
    X = da.from_array(case.X, chunks=((1, 0, 1500, 499), (4, 2)))
    X = X.map_blocks(sp.csr_array) if sparse else X
    y, weights = da.from_array(case.y, chunks=300), case.sample_weight
    assert_same_answer(minimize(problem_of(case, X, y, sample_weight=weights), tol=1e-12), case)


def test_unknown_chunk_sizes_cost_one_round(client):
    keep = CASE.X[:, 0] >= 0
    keep[:500] = False
    case = CASE.but(X=CASE.X[keep], y=CASE.y[keep])
    X = da.from_array(CASE.X, chunks=(500, -1))[da.from_array(keep, chunks=500)]
    y = da.from_array(CASE.y, chunks=700)[da.from_array(keep, chunks=700)]
    result = minimize(problem_of(case, X, y), method="spag")
    case.check(result)
    assert result.rounds == 1 + minimize(problem_of(case), method="spag").rounds


def test_a_dataframe_through_an_estimator_with_lazy_predictions(client, cluster):
    frame = pd.DataFrame(CASE.X, columns=[*"abcdef"]).assign(a=lambda f: f.a > 0)
    frame["label"] = np.array(["x", "y", "z"])[CASE.y]
    frame["row"] = frame.index
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy, frame = lazy[lazy.row >= 600], frame[600:]
    X, columns = lazy.drop(columns=["label", "row"]), frame.drop(columns=["label", "row"])
    model = lm.LogisticRegression(tol=1e-12, class_weight="balanced").fit(X, lazy.label)
    alone = lm.LogisticRegression(tol=1e-12, class_weight="balanced").fit(columns, frame.label)
    np.testing.assert_allclose(model.coef_, alone.coef_, atol=1e-5)
    assert model.feature_names_in_.tolist() == [*"abcdef"]
    assert model.score(X, lazy.label) == alone.score(columns, frame.label)

    until(lambda: gc.collect() >= 0 and not cluster.scheduler.tasks)
    started = cluster.scheduler.n_tasks
    labels, chances = model.predict(X), model.predict_proba(X)
    assert isinstance(labels, da.Array) and cluster.scheduler.n_tasks == started
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X[[*"bacdef"]])
    model.fit(columns[:50], frame.label[:50])
    np.testing.assert_array_equal(labels.compute(), alone.predict(columns))
    np.testing.assert_allclose(chances.compute(), alone.predict_proba(columns), atol=1e-5)


@pytest.mark.parametrize("method", ["p2p", "tasks"])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_shuffled_frame_keeps_its_rows_together(client, tmp_path, method):
    rng, columns = np.random.default_rng(0), [*"abcdefgh"]
    frame = pd.DataFrame(rng.normal(size=(6000, 8)), columns=columns)
    frame = frame.assign(y=frame.sum(axis=1), key=rng.integers(50, size=6000))
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    with dask.config.set({"dataframe.shuffle.method": method}):
        lazy = dd.read_parquet(tmp_path).set_index("key")
        model = lm.Ridge(1e-6).fit(lazy[columns], lazy.y)
        np.testing.assert_allclose(model.coef_, 1, atol=1e-5)
        assert model.score(lazy[columns], lazy.y) == pytest.approx(1)
        for call in model.fit, model.score:
            with pytest.raises(ValueError, match="y must have its rows in the order of X"):
                call(lazy[columns].values, lazy.y.values)
        lazy = lazy.persist()
        assert model.fit(lazy[columns].values, lazy.y.values).coef_ == pytest.approx(1, abs=1e-5)


def test_sparse_predictions_keep_their_chunks(client):
    X = da.from_array(CASE.X, chunks=(800, -1)).map_blocks(sp.csr_matrix)
    model = lm.Lasso(0.01).fit(X, CASE.X[:, 0])
    fitted = model.predict(X)
    assert fitted.chunks == ((800, 800, 400),)
    np.testing.assert_allclose(fitted.compute(), model.predict(CASE.X))


def test_large_vectors_are_scattered_and_summed_in_a_tree(client, monkeypatch):
    problem = problem_of(CASE, da.from_array(CASE.X, chunks=(300, -1)))
    table = problem._data.table
    table.groups = [[block] for block in table.blocks]
    monkeypatch.setattr(_dask, "SMALL", 0)
    gathered, gather = [], table.engine.gather
    table.engine.gather = lambda handles: (gathered.append(len(handles)), gather(handles))[1]
    CASE.check(minimize(problem, method="lbfgs", tol=1e-3), 1e-3)
    assert max(gathered) <= 2


def test_a_nan_names_its_shard_and_spares_the_users_data(client):
    values = CASE.X.copy()
    values[1203, 4] = np.nan
    X, y = dask.persist(da.from_array(values, chunks=(500, -1)), da.from_array(CASE.y, chunks=500))
    with pytest.raises(ValueError, match=r"shard 2 of X must be finite.* row 203, column 4"):
        problem_of(CASE, X, y)
    np.testing.assert_array_equal(X.compute(), values)
    np.testing.assert_array_equal(y.compute(), CASE.y)


def test_without_a_client_the_remedy_is_given():
    with pytest.raises(ValueError, match=r"start a dask\.distributed\.Client"):
        problem_of(CASE, da.from_array(CASE.X))


def test_workers_that_die_or_join_change_nothing(client, cluster, monkeypatch):
    problem = problem_of(CASE, da.from_array(CASE.X, chunks=(250, -1)))
    calm, steps = minimize(problem), []
    monkeypatch.setattr(_dask, "SMALL", 0)
    scatter = client.scatter

    def lose_the_second_request(*arguments, **keywords):
        future = scatter(*arguments, **keywords)
        steps.append(future.key)
        if len(steps) == 2:
            kill(client, client.who_has([future])[future.key][0])
        if len(steps) == 4:
            cluster.scale(3)
            client.wait_for_workers(3, timeout=60)
        if len(steps) == 5:
            block = problem._data.table.blocks[0]
            kill(client, client.who_has([block])[block.key][0])
        return future

    monkeypatch.setattr(client, "scatter", lose_the_second_request)
    result = minimize(problem)
    assert len(steps) > 5 and result.rounds > calm.rounds
    np.testing.assert_array_equal(result.x, calm.x)


def test_scattered_data_that_are_lost_give_an_error(client):
    X = stacked(client.scatter(split(CASE.X, [1000]), hash=False), CASE.X)
    problem = problem_of(CASE, X)
    wait(futures_of(X))
    holder = client.who_has(problem._data.table.blocks[:1]).popitem()[1][0]
    sources = {at for places in client.who_has(futures_of(X)).values() for at in places}

    def strike(_):
        for address in {holder, *sources} & set(client.nthreads()):
            kill(client, address)

    with pytest.raises(RuntimeError, match="a shard is lost and Dask cannot recompute it"):
        minimize(problem, callback=strike)
    with pytest.raises(RuntimeError, match="a shard is lost"):
        problem_of(CASE, X)


def test_ctrl_c_frees_the_tasks(client, cluster):
    problem = problem_of(CASE, da.from_array(CASE.X, chunks=(500, -1)))

    def rounds():
        return [key for key in list(cluster.scheduler.tasks) if "statopt-round" in str(key)]

    def interrupt():
        until(rounds)
        os.kill(os.getpid(), signal.SIGINT)

    # Workers that are busy keep the round waiting.
    naps = [client.submit(time.sleep, 2, workers=[at], pure=False) for at in client.nthreads()]
    until(lambda: sum(map(len, client.processing().values())) == len(naps))
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(problem, method="lbfgs")
    until(lambda: not rounds())
    assert caught.traceback and not any(nap.done() for nap in naps)
    CASE.check(minimize(problem))
