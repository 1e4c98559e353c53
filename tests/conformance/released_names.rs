//! The names that release d581840 re-exports from one crate in another, where cargo-semver-checks doesn't look.
//! This fails to compile if one is gone.

#![allow(unused_imports)]

mod facade {
    use grid_introspect::{
        Alignment, Array, ArrayBuilder, ArrayMetadata, Attributes, ChunkCoord, ChunkGrid, ChunkLayout,
        CodecSpec, Collision, Cut, DataType, ElementCoord, FillValue, GridAxis, GridKind, Group,
        GroupMetadata, Index, Node, NodeMetadata, Region, Run, Selection, ZarrFormat, array, codecs, meta,
        rechunk, store, verify,
    };
}

mod repo {
    use grid_introspect::repo::{
        Ancestry, ArrayChange, ArrayDiff, CommitOptions, Conflict, ConflictKind, Diff, Error, GcOptions,
        GcReport, MAIN_BRANCH, Repository, Result, Roll, RollReport, Session, SnapshotId, SnapshotInfo,
        VerifyReport, Version,
    };
}

mod array {
    use grid_introspect::array::store::object_store;
    use grid_introspect::array::{
        ArrayMetadata, Attributes, ChunkKeyEncoding, CodecSpec, DataType, GroupMetadata, IndexLocation,
        NodeMetadata, Region, ZarrFormat, codecs, f16, meta, ndarray, num_complex,
    };
}
