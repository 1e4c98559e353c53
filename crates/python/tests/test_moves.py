"""Shifts and reindexing, with the inputs and results of Icechunk's guide, and beyond."""

import numpy as np
import pytest
import zarr
import zgrid


def make(session, values, chunks):
    values = np.asarray(values)
    array = zarr.create(
        store=session.store, path="arr", shape=values.shape, chunks=chunks, dtype="i4", fill_value=-1
    )
    array[:] = values
    return array


def test_a_shift_discards_and_clears(session):
    array = make(session, range(10), (2,))
    assert session.shift_array("/arr", (-2,)) == (-4,)
    assert array[:].tolist() == [4, 5, 6, 7, 8, 9, -1, -1, -1, -1]


def test_a_resize_makes_room(session):
    array = make(session, range(10), (2,))
    array.resize((14,))
    session.shift_array("/arr", (2,))
    assert array[:].tolist() == [-1] * 4 + list(range(10))


def test_a_shift_on_one_of_two_axes(session):
    array = make(session, np.arange(24).reshape(6, 4), (2, 2))
    session.shift_array("/arr", np.array([1, 0]))
    assert array[:].ravel().tolist() == [-1] * 8 + list(range(16))


def test_a_rolling_week(session):
    array = make(session, range(168), (24,))
    (moved,) = session.shift_array("/arr", (-1,))
    array[moved:] = np.arange(168, 192)
    store = session.repository.readonly_session(snapshot_id=session.commit("A new day")).store
    assert zarr.open_array(store, path="arr", mode="r")[:].tolist() == list(range(24, 192))


@pytest.mark.parametrize(
    ("forward", "expected"),
    [
        (lambda at: None if at[0] < 2 else [at[0] - 2], [4, 5, 6, 7, 8, 9, 6, 7, 8, 9]),
        (lambda at: [4 - at[0]], [8, 9, 6, 7, 4, 5, 2, 3, 0, 1]),
    ],
)
def test_reindex(session, forward, expected):
    array = make(session, range(10), (2,))
    session.reindex_array("/arr", forward=forward)
    assert array[:].tolist() == expected


@pytest.mark.parametrize(
    ("backward", "expected"), [(None, [1, 1, 3]), (lambda at: [at[0] - 1] if at[0] else None, [-1, 1, -1])]
)
def test_reindex_with_a_gap(session, backward, expected):
    make(session, [1, -1, 3], (1,))
    session.commit("init")
    session = session.repository.writable_session("main")
    array = zarr.open_array(session.store, path="arr")
    session.reindex_array("/arr", forward=lambda at: [at[0] + 1] if at[0] < 2 else None, backward=backward)
    assert array[:].tolist() == expected


def test_reindex_swaps_quadrants(session):
    array = make(session, np.arange(16).reshape(4, 4), (2, 2))
    session.reindex_array("/arr", forward=lambda at: ((i + 1) % 2 for i in at))
    assert array[:].tolist() == [[10, 11, 8, 9], [14, 15, 12, 13], [2, 3, 0, 1], [6, 7, 4, 5]]


@pytest.mark.parametrize(
    ("forward", "error"),
    [
        (lambda at: [4 - at[0] + 0 // (at[0] - 3)], ZeroDivisionError),
        (lambda at: [at[0] - 1], zgrid.InvalidError),
        (lambda at: [at[0] + 1], zgrid.InvalidError),
        (lambda at: [0], zgrid.InvalidError),
        (lambda at: [at[0] / 2], TypeError),
    ],
)
def test_a_bad_rule_moves_nothing(session, forward, error):
    array = make(session, range(10), (2,))
    with pytest.raises(error):
        session.reindex_array("arr", forward)
    assert array[:].tolist() == list(range(10))


def test_months_roll_with_new_edges(session):
    zgrid.create_array(session, "a", data=np.arange(90), chunks=[[31, 28, 31]], dimension_names=["time"])
    assert session.roll("time", -31, edges=[30]) == slice(59, 89)
    assert session.shift_array("a", [-1], edges=[[31]]) == (-28,)
    array = zarr.open_array(session.store, path="a")
    assert array.write_chunk_sizes == ((31, 30, 31),)
    assert array[:].tolist() == list(range(59, 90)) + [0] * 61
