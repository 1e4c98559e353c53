"""OME-Zarr images for tests, a model of downsampling, and the readers that every result must satisfy."""

from fractions import Fraction

import numpy as np
import ome_zarr.io
import ome_zarr.reader
import zarr
from ome_zarr_models import v04, v05

KINDS = {"t": "time", "c": "channel"}
SIZES = {"t": 10.0, "c": 1.0, "z": 2.0, "y": 0.5, "x": 0.5}


def reduced(block, method):
    """One block's pixel, computed in the plainest way."""
    if method == "nearest":
        return block.flat[0]
    if block.dtype.kind == "f":
        block = block[~np.isnan(block)]
        if block.size == 0:
            return np.nan
    if method == "mode":
        values, counts = np.unique(block, return_counts=True)
        return values[counts.argmax()]
    if method == "mean" and block.dtype.kind == "f":
        return block.mean(dtype="f8")
    if method == "mean":
        return round(Fraction(sum(map(int, block.flat)), block.size))
    return block.max() if method == "max" else block.min()


def downsampled(values, factors, method):
    out = np.empty([-(-n // f) for n, f in zip(values.shape, factors, strict=True)], values.dtype)
    for at in np.ndindex(out.shape):
        block = tuple(slice(i * f, (i + 1) * f) for i, f in zip(at, factors, strict=True))
        out[at] = reduced(values[block], method)
    return out


def group_with(path, version, **members):
    """A group with these members of OME's metadata, where its version of Zarr has them."""
    if version == 3:
        return zarr.create_group(path, attributes={"ome": {"version": "0.5", **members}})
    for key in ("plate", "well", "image-label", "omero"):
        if key in members:
            members[key] = {"version": "0.4", **members[key]}
    if "multiscales" in members:
        members["multiscales"] = [{"version": "0.4", **entry} for entry in members["multiscales"]]
    return zarr.create_group(path, zarr_format=2, attributes=members)


def write_image(path, values, names, version, levels=1, sizes=SIZES, **members):
    """An image whose levels take every second pixel in y and x."""
    axes = [{"name": name, "type": KINDS.get(name, "space")} for name in names]
    steps = [[2**level if name in "yx" else 1 for name in names] for level in range(levels)]
    scales = [[sizes[name] * f for name, f in zip(names, step, strict=True)] for step in steps]
    datasets = [
        {"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        for level, scale in enumerate(scales)
    ]
    group = group_with(path, version, multiscales=[{"axes": axes, "datasets": datasets}], **members)
    spelling = (
        {"dimension_names": list(names)}
        if version == 3
        else {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    )
    for level, step in enumerate(steps):
        data = values[tuple(slice(None, None, f) for f in step)]
        chunks = [16 if name in "yx" else 2 for name in names]
        group.create_array(str(level), data=data, chunks=chunks, **spelling)


def write_labels(image, values, names, version, **options):
    group_with(image / "labels", version, labels=["cells"])
    marks = {"image-label": {"source": {"image": "../../"}}}
    write_image(image / "labels/cells", values, names, version, **options, **marks)


def write_plate(path, values, version, levels=1):
    """Two wells of two fields each."""
    wells = [{"path": f"A/{n + 1}", "rowIndex": 0, "columnIndex": n} for n in range(2)]
    plate = {"rows": [{"name": "A"}], "columns": [{"name": "1"}, {"name": "2"}], "wells": wells}
    group_with(path, version, plate=plate)
    zarr.create_group(path / "A", zarr_format=version)
    for well in wells:
        group_with(path / well["path"], version, well={"images": [{"path": "0"}, {"path": "1"}]})
        for field in range(2):
            write_image(path / well["path"] / str(field), values + field, "cyx", version, levels)


def metadata(path):
    attributes = zarr.open_group(path, mode="r").attrs.asdict()
    return attributes.get("ome", attributes)


def placements(path):
    """The scale and the translation of each level."""
    datasets = metadata(path)["multiscales"][0]["datasets"]
    steps = [dataset["coordinateTransformations"] for dataset in datasets]
    return [(step[0]["scale"], step[1]["translation"] if step[1:] else None) for step in steps]


def validate(path, model):
    group = zarr.open_group(path, mode="r")
    getattr(v05 if group.metadata.zarr_format == 3 else v04, model).from_zarr(group)


def read_levels(path, model="Image"):
    """The levels as ome-zarr-py reads them, once ome-zarr-models has accepted the image."""
    validate(path, model)
    nodes = ome_zarr.reader.Reader(ome_zarr.io.parse_url(str(path)))()
    node = next(node for node in nodes if node.zarr.path.rstrip("/") == str(path))
    return [np.asarray(level) for level in node.data]
