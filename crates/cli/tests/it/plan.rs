use insta::assert_snapshot;

use crate::harness::Dir;
use crate::rechunk::weather;

#[test]
fn a_shape_alone_is_planned() {
    let dir = Dir::new();
    let line =
        "plan --shape 31,31,31 --dtype int32 --from 5,2,4 --chunks 4,5,3 --max-mem 2000 --max-scratch 0";
    assert_snapshot!(dir.run(line), @r"
    strategy  one-pass: within 1.95 KiB the source is read 1.19 times; scratch is not allowed
    array     31 × 31 × 31, 116 KiB
    from      5 × 2 × 4
    to        4 × 5 × 3
    reads     1,064 (1.19 times the least possible, 896)
    writes    616
    memory    1.56 KiB of 1.95 KiB, on 1 thread
    scratch   none
    stages    1

    to read          before              after
    one map          128 chunks, 20 KiB  77 chunks, 18 KiB
    one time series  7 chunks, 1.09 KiB  8 chunks, 1.88 KiB

    With more memory:
    --max-mem  strategy  reads  scratch
     2.98 KiB  one-pass    896     none
    ");
    let plan = dir.run(&format!("{line} --json")).json();
    assert!(plan["source_reads"].as_u64().unwrap() <= 1216 && plan["peak_bytes"].as_u64().unwrap() <= 2000);
    assert_eq!((&plan["target_writes"], &plan["scratch_bytes"]), (&616.into(), &0.into()));
    assert_snapshot!(dir.run("plan --shape 8760,721,1440 --from 1,721,1440 --chunks -1,16,32 --max-mem 2GB --max-scratch 20GB"), @r"
    strategy  two-pass: within 1.86 GiB one pass would read the source 20.00 times; scratch holds it in 2 bands, read 2.00 times
    array     8760 × 721 × 1440, 33.9 GiB
    from      1 × 721 × 1440
    to        8760 × 16 × 32
    reads     17,520 (2.00 times the least possible, 8,760)
    writes    2,070
    memory    1018 MiB of 1.86 GiB, on 1 thread
    scratch   17.3 GiB
    stages    4

    to read          before                  after
    one map          1 chunk, 3.96 MiB       2,070 chunks, 34.6 GiB
    one time series  8,760 chunks, 33.9 GiB  1 chunk, 17.1 MiB

    With more memory:
    --max-mem  strategy   reads  scratch
     7.46 GiB  one-pass  43,800     none
       15 GiB  one-pass  26,280     none
     29.9 GiB  one-pass  17,520     none
     34.7 GiB  one-pass   8,760     none
    ");
}

#[test]
fn a_group_is_planned_array_by_array_and_nothing_is_written() {
    let dir = Dir::new();
    assert_snapshot!(dir.run(&format!("plan {} out.zarr --chunks time=-1,lat=6,lon=12 --threads 2", weather())), @r"
    strategy  one-pass: the unfinished target chunks fit in 1 GiB, so each source chunk is read once
    arrays    6, 571 KiB
    reads     60 (the least possible)
    writes    121
    memory    10.4 MiB of 1 GiB, on 2 threads
    scratch   none
    stages    1

    array  from         to           strategy  reads  writes    memory  scratch
    land   36 × 72      6 × 12       one-pass      1      36   137 KiB     none
    lat    36           6            one-pass      1       6   125 KiB     none
    lon    72           12           one-pass      1       6   127 KiB     none
    sst    1 × 36 × 72  28 × 6 × 12  one-pass     28      36  1.21 MiB     none
    t2m    1 × 36 × 72  28 × 6 × 12  one-pass     28      36  1.21 MiB     none
    time   28           28           copy          1       1   127 KiB     none

    to read of t2m   before              after
    one map          1 chunk, 10.1 KiB   36 chunks, 284 KiB
    one time series  28 chunks, 284 KiB  1 chunk, 7.88 KiB
    ");
    assert_eq!(std::fs::read_dir(dir.path("")).unwrap().count(), 0);
}

#[test]
fn a_limit_that_is_too_small_is_answered_with_one_that_works() {
    let dir = Dir::new();
    let line = "plan --shape 1000,1000 --from 100,1000 --chunks 1000,100 --max-mem";
    let refusal = dir.run(&format!("{line} 1000"));
    assert_snapshot!(refusal, @r"
    error: the array: 1000 B of memory is too little for these chunks; set --max-mem to 782KiB or more
    [exit 1]
    ");
    let cure = refusal.stderr.split_whitespace().rev().nth(2).unwrap();
    dir.run(&format!("{line} {cure}")).ok();
}
