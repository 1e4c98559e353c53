//! How long planning takes, which must not grow with the number of chunks.

use criterion::Criterion;
use rechunk::Plan;
use zarr_meta::{ChunkGrid, Region};

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let mut plan = |name: &str, shape: &[u64], from: &[u64], to: &[u64], max_mem: u64| {
        let [from, to] =
            [from, to].map(|chunks| ChunkGrid::regular(shape, chunks).expect("a valid grid").into());
        let plan =
            || Plan::for_layouts(&from, &Region::whole(shape), &to, 4, max_mem, u64::MAX).expect("it fits");
        criterion.bench_function(name, |bencher| bencher.iter(plan));
    };
    plan("small cube", &[31; 3], &[5, 2, 4], &[4, 5, 3], 2000);
    plan("twenty years of maps", &[175_320, 721, 1440], &[24, 721, 1440], &[21_915, 103, 10], 12_000_000_000);
    plan("forty-five years of maps", &[394_488, 778, 706], &[24, 778, 706], &[43_800, 5, 5], 5_000_000_000);
    plan("a trillion chunks", &[999_000_000; 2], &[1000; 2], &[999; 2], 256 << 20);
    plan("six axes", &[300; 6], &[7, 5, 11, 3, 13, 9], &[5, 7, 3, 11, 8, 10], 1 << 30);
    criterion.final_summary();
}
