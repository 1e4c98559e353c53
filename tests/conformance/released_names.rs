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

/// The release defined these in the facade, so their fields, methods and traits are listed here too.
#[expect(dead_code, reason = "it only has to compile")]
mod moved {
    use std::fmt::Debug;
    use std::panic::{RefUnwindSafe, UnwindSafe};

    use grid_introspect::repo::{CopyReport, IcechunkOptions, IcechunkReport};
    use grid_introspect::store::StoreOptions;

    fn is_plain<T: Debug + Clone + Default + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>(_: &T) {}

    fn is_comparable<T: Eq>(_: &T) {}

    fn copy(report: CopyReport) -> ([u64; 3], CopyReport, CopyReport) {
        is_plain(&report);
        is_comparable(&report);
        ([report.arrays, report.objects, report.bytes], report, report)
    }

    fn import(report: IcechunkReport) -> ([u64; 3], [Vec<String>; 2]) {
        is_plain(&report);
        is_comparable(&report);
        is_plain(&IcechunkOptions::default().allow_prefix("file:///").storage(StoreOptions::new()));
        ([report.snapshots, report.chunks, report.bytes], [report.branches, report.tags])
    }
}
