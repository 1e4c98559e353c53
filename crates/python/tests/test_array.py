"""Arrays against NumPy, and their files against zarr-python."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
import zgrid

SHAPE = (7, 6, 8)
GRIDS = {
    "regular": {"chunks": (3, 4, 3)},
    "sharded": {"chunks": (1, 2, 2), "shards": (3, 4, 6)},
    "rectilinear": {"chunks": ([1, 4, 2], [2, 4], [5, 3])},
    "rectilinear shards": {"chunks": (1, 2, 2), "shards": ([1, 4, 2], [2, 4], [6, 2])},
}
grids = pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)


def memory(**arguments):
    return zgrid.create_array(zgrid.in_memory_storage(), **arguments)


def random_entry(rng, length, points):
    def bound():
        return rng.choice([None, *range(-length - 2, length + 3)])

    match rng.integers(5):
        case 0:
            return int(rng.integers(-length, length))
        case 1 | 2:
            return slice(bound(), bound(), rng.choice([None, 1, 2, -1, -3]))
        case 3 if points is None:
            return rng.random(length) < 0.5
        case _:
            return rng.integers(-length, length, points or rng.integers(5))


def random_index(rng):
    points = [(3,), (2, 3), (1,), (0,)][rng.integers(4)]
    index = [random_entry(rng, length, points) for length in SHAPE]
    match rng.integers(6):
        case 0:
            start = rng.integers(3)
            index[start : rng.integers(start, 4)] = [Ellipsis]
        case 1:
            index = index[: rng.integers(4)]
        case 2:
            index = [rng.random(SHAPE[:2]) < 0.3, rng.choice([slice(1, 5), 2])]
    if rng.integers(4) == 0:
        index.insert(rng.integers(len(index) + 1), None)
    return tuple(index)


@grids
@pytest.mark.parametrize("small_box", [0, 1000])
def test_any_index_reads_and_writes_as_in_numpy(grid, small_box, monkeypatch):
    monkeypatch.setattr("zgrid._indexing.SMALL_BOX", small_box)
    rng = np.random.default_rng(small_box)
    model = rng.integers(1, 1000, SHAPE, "i2")
    array = memory(data=model, codec=None, **grid)
    for _ in range(120):
        index = random_index(rng)
        expected, found = model[index], array[index]
        assert type(found) is type(expected), index
        np.testing.assert_array_equal(found, expected, strict=True, err_msg=str(index))
        array[index] = model[index] = rng.integers(0, 1000, expected.shape[rng.choice([0, 0, 1, 9]) :])
        np.testing.assert_array_equal(array[...], model, err_msg=str(index))


@grids
def test_oindex_takes_each_axis_on_its_own(grid):
    rng = np.random.default_rng(1)
    flat = np.arange(np.prod(SHAPE))
    model, array = flat.copy(), memory(data=flat.reshape(SHAPE), codec=None, **grid)
    for _ in range(60):
        index, places = tuple(random_entry(rng, length, None) for length in SHAPE), flat.reshape(SHAPE)
        for axis, entry in reversed(list(enumerate(index))):
            places = places[(slice(None),) * axis + (entry,)]
        np.testing.assert_array_equal(array.oindex[index], model[places], strict=True)
        array.oindex[index] = model[places] = rng.integers(0, 1000, places.shape)
        np.testing.assert_array_equal(array[...].ravel(), model)


@pytest.mark.parametrize(
    "index",
    [
        7,
        -8,
        (0, 0, 0, 0),
        (..., ...),
        1.0,
        "x",
        True,
        [0, 7],
        [0.5],
        np.ones(3, bool),
        ([0, 1], [0, 1, 2]),
        2**70,
        np.array([2**64 - 1], "u8"),
    ],
)
def test_a_bad_index_is_an_index_error(index):
    array = memory(shape=SHAPE, dtype="i4")
    with pytest.raises(IndexError):
        array[index]
    with pytest.raises(zgrid.SelectionError):
        array[index] = 1


def test_values_of_any_memory_layout():
    source, array = np.arange(96.0).reshape(8, 12), memory(shape=(4, 4), dtype="f8", chunks=(2, 3))
    for view in [
        source[::2, ::3],
        source[:4, :4].T,
        source[:3:-1, :4],
        source[:4, :4].astype(">f8"),
        source[0, :8:2],
    ]:
        array[:] = view
        np.testing.assert_array_equal(array[:], np.broadcast_to(view, (4, 4)))


@pytest.mark.parametrize(
    "index", [([0, 1], [1, 0]), (0, slice(0, 2)), ([0, 1], 0), (slice(0, 1), slice(None))]
)
def test_values_of_the_wrong_shape_write_nothing(index):
    array = memory(shape=(4, 4), dtype="i4", chunks=(1, 1))
    with pytest.raises(ValueError, match=r"shape \(2, 2\) don't fit"):
        array[index] = np.ones((2, 2))
    assert not array[:].any()


def test_numpy_values_as_attributes(tmp_path):
    array = zgrid.create_array(tmp_path, shape=2, dtype="i4", attributes={"a": np.float32(0.5), "gone": None})
    array.attrs.update(
        b=np.arange(2), c=[np.True_, np.str_("é")], d=np.float32("inf"), e=np.uint64(2**64 - 1)
    )
    del array.attrs["gone"]
    for bad in [np.complex64(1), np.datetime64(1, "ns"), {1}]:
        with pytest.raises(TypeError, match="JSON"):
            array.attrs["a"] = bad
    expected = {"a": 0.5, "b": [0, 1], "c": [True, "é"], "d": np.inf, "e": 2**64 - 1}
    assert dict(zarr.open_array(tmp_path).attrs) == dict(array.attrs) == expected


@pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    "data",
    [
        np.array([True, False, True]),
        *(
            np.array([1, 0, 3], kind)
            for kind in ["i1", "u8", ">i4", "f2", "c16", "M8[ns]", "m8[10s]", "U3", "S2"]
        ),
        np.array(["é", "", "a long one" * 9], "T"),
        np.array([(1, 2.5), (0, 0), (3, 4)], [("a", "u1"), ("b", "f8")]),
    ],
    ids=lambda data: str(data.dtype),
)
def test_types_go_both_ways_with_zarr_python(data, zarr_format, tmp_path):
    zgrid.create_array(tmp_path / "ours", data=data, chunks=2, zarr_format=zarr_format)
    zarr.create_array(tmp_path / "theirs", data=data, chunks=(2,), zarr_format=zarr_format)
    for array in [zarr.open_array(tmp_path / "ours"), zgrid.open_array(tmp_path / "theirs")]:
        assert array[:].tolist() == data.tolist()
        assert array.dtype.kind == data.dtype.kind
    assert array.zarr_format == zarr_format


def test_values_of_any_length():
    text, raw = memory(shape=4, dtype=str, chunks=3, fill_value="-"), memory(data=[b"a\0", b""], dtype=bytes)
    text[1:3] = "same"
    assert (text[:].tolist(), text[0], text.fill_value) == (["-", "same", "same", "-"], "-", "-")
    assert raw[::-1].tolist() == [b"", b"a\0"]
    with pytest.raises(TypeError, match="holds bytes"):
        raw[0] = 5


@pytest.mark.parametrize(
    ("dtype", "fill"), [("i4", np.nan), ("i4", 1.5), ("u1", -1), ("U1", "ab"), ("f2", 1e9)]
)
def test_a_fill_value_that_does_not_fit(dtype, fill):
    with pytest.raises(zgrid.InvalidError, match="fill value"):
        memory(shape=1, dtype=dtype, fill_value=fill)


def test_scalars_and_empty_arrays():
    scalar, empty = memory(shape=(), dtype="f4", fill_value=np.nan), memory(shape=(0, 3), dtype="i4")
    assert np.isnan(scalar[()]) and np.isnan(scalar.fill_value)
    scalar[...] = 2
    assert (scalar[...].shape, scalar[()], empty[:].shape, list(empty)) == ((), 2, (0, 3), [])


def test_resize_append_and_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    array = zgrid.create_array(
        "g", "a", data=np.arange(6).reshape(3, 2), chunks={"t": 2}, dimension_names=["t", "x"]
    )
    other = zgrid.open_array(zarr.open_group("g")["a"], mode="r")
    array.resize((1, 2))
    array.resize((2, 2))
    assert array.append([[7], [8]], axis=-1) == (2, 3)
    monkeypatch.chdir("/")
    other.refresh()
    for handle in [other, pickle.loads(pickle.dumps(array))]:
        assert np.asarray(handle).tolist() == [row.tolist() for row in handle] == [[0, 1, 7], [0, 0, 8]]
    assert repr(array) == f"<zgrid.Array {tmp_path}/g/a int64 shape=(2, 3) chunks=(2, 2)>"
    with pytest.raises(zgrid.ReadOnlyError):
        other[0] = 1


def test_threads_write_to_one_shard():
    array = memory(shape=64, dtype="i4", chunks=4, shards=64)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(array.__setitem__, range(64), range(1, 65)))
    assert array[:].tolist() == list(range(1, 65))


def test_errors_are_specific(tmp_path):
    array = zgrid.create_array(tmp_path, "temp", data=np.arange(4), chunks=2)
    (tmp_path / "temp/c/1").write_bytes(b"damaged")
    for error, message, call in [
        (zgrid.CorruptError, "temp/c/1", lambda: array[:]),
        (zgrid.NotFoundError, "temp", lambda: zgrid.open_array(tmp_path, "tmep")),
        (zgrid.InvalidError, "group", lambda: zgrid.open_array(tmp_path)),
        (zgrid.AlreadyExistsError, "temp", lambda: zgrid.create_array(tmp_path, "temp", shape=1, dtype="i1")),
        (zgrid.InvalidError, "shape", lambda: memory(shape=-1, dtype="i1")),
        (zgrid.InvalidError, "objects", lambda: memory(shape=1, dtype=object)),
        (
            zgrid.InvalidError,
            "endpiont",
            lambda: zgrid.open_array(tmp_path, storage_options={"endpiont": "x"}),
        ),
    ]:
        with pytest.raises(error, match=message):
            call()


@grids
def test_grid_questions_agree_with_zarr_python(grid, tmp_path):
    data = np.arange(np.prod(SHAPE)).reshape(SHAPE)
    theirs = zarr.create_array(tmp_path, data=data, **grid)
    ours = zgrid.open_array(tmp_path)
    assert zgrid.layout(theirs) == ours.layout == zgrid.Layout(SHAPE, **grid)
    is_listed = {name: isinstance(spec[0], list) for name, spec in grid.items()}
    assert (ours.is_sharded, ours.is_regular) == ("shards" in grid, not any(is_listed.values()))
    assert ours.chunks == (None if is_listed["chunks"] else grid["chunks"])
    assert ours.shards == (None if is_listed.get("shards") else grid.get("shards"))
    assert (ours.read_chunk_sizes, ours.write_chunk_sizes) == (
        theirs.read_chunk_sizes,
        theirs.write_chunk_sizes,
    )
    for array, write in [(ours, False), (theirs, True)]:
        lazy = zgrid.to_dask(array, write=write)
        assert lazy.chunks == (theirs.write_chunk_sizes if write else theirs.read_chunk_sizes)
        np.testing.assert_array_equal(lazy[1:, 2].compute(scheduler="sync"), data[1:, 2])
    assert ours.is_aligned(ours.dask_chunks(write=True))
    assert ours.is_aligned(ours.dask_chunks()) != ours.is_sharded


def test_declared_sizes_boundaries_and_collisions():
    grid = zgrid.layout(zarr.create_array({}, shape=(100,), chunks=(10,), shards=(60,), dtype="f4"))
    assert (grid.write_chunk_sizes, grid.declared_write_chunk_sizes) == (((60, 40),), ((60, 60),))
    assert (grid.write_chunk_boundaries, grid.read_chunk_counts) == (((0, 60, 100),), (10,))
    assert (grid.chunk_of([75]), grid.chunk_slices([1], write=True)) == ((7,), (slice(60, 100),))
    assert grid.write_collisions([np.s_[:30,], np.s_[60:,], np.s_[30:60,]]) == [(0, 2)]
    short = zgrid.layout(zarr.create_array({}, shape=(5, 0), chunks=(100, 1), dtype="i4", zarr_format=2))
    assert (short.dask_chunks(), short.declared_read_chunk_sizes[0]) == (((5,), (0,)), (100,))
    with pytest.raises(IndexError):
        grid.chunk_of([100])


def test_a_huge_grid_answers_in_runs():
    grid = zgrid.Layout(10**12 + 1, 2)
    assert grid.chunk_runs() == [[(2, 5 * 10**11), (1, 1)]]
    with pytest.raises(MemoryError, match="chunk_runs"):
        _ = grid.read_chunk_sizes
