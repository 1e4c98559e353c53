//! Throughput of the codecs, box copies and transposes: `cargo bench -p zarr-codecs`.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use zarr_codecs::strided::{copy_box, fill_box, transpose};
use zarr_codecs::{Chain, Context};
use zarr_meta::{ArrayMetadata, ChunkGrid, CodecSpec, DataType};

/// A smooth field plus noise, at the precision that an instrument would keep.
fn field(count: u64, data_type: &DataType) -> Vec<u8> {
    let (mut rng, mut bytes) = (fastrand::Rng::with_seed(1), Vec::new());
    for at in 0..count {
        let smooth = ((at % 500) as f32 / 85.0).sin() + ((at / 500) as f32 / 54.0).sin();
        let noise = 2.0 * (rng.f32() + rng.f32() + rng.f32() - 1.5);
        match data_type {
            DataType::UInt16 => bytes.extend(((2000.0 + 300.0 * smooth + 4.0 * noise) as u16).to_le_bytes()),
            _ => bytes.extend((((280.0 + 10.0 * smooth + 0.2 * noise) * 64.0).round() / 64.0).to_le_bytes()),
        }
    }
    bytes
}

fn codecs(criterion: &mut Criterion) {
    let codecs = ["zstd:3", "zstd:1", "blosc:lz4:5:shuffle", "blosc:lz4:5:bitshuffle", "gzip:1", "crc32c"];
    for (data_type, count) in
        [(DataType::Float32, 4096), (DataType::Float32, 1 << 19), (DataType::UInt16, 1 << 18)]
    {
        let plain = field(count, &data_type);
        let array =
            ArrayMetadata::new(ChunkGrid::regular(&[count], &[count]).unwrap(), data_type.clone()).unwrap();
        for codec in codecs {
            let array = array.clone().with_codecs(CodecSpec::parse_chain(codec).unwrap()).unwrap();
            let (chain, mut cx) = (Chain::for_array(&array).unwrap(), Context::default());
            let (mut stored, mut out, mut back) = (Vec::new(), Vec::new(), plain.clone());
            chain.encode(&plain, &[], &[count], &mut stored, &mut cx).unwrap();
            let mut group = criterion.benchmark_group(format!("{codec}/{data_type}/{count}"));
            group.throughput(Throughput::Bytes(plain.len() as u64));
            group.bench_function("encode", |bencher| {
                bencher.iter(|| {
                    out.clear();
                    chain.encode(&plain, &[], &[count], &mut out, &mut cx).unwrap();
                });
            });
            group.bench_function("decode", |bencher| {
                bencher
                    .iter(|| chain.decode(&stored, &[count], &mut back, &mut Vec::new(), &mut cx).unwrap());
            });
        }
    }
}

/// Gathers each column of boxes of a 16 MiB array into a chunk, and scatters it back.
fn boxes(criterion: &mut Criterion) {
    let (shape, mut array) = ([64, 64, 1024], vec![1; 16 << 20]);
    let mut group = criterion.benchmark_group("boxes");
    group.throughput(Throughput::Bytes(array.len() as u64));
    for width in [1, 16, 32, 64, 256] {
        let (extent, mut chunk) = ([64, 64, width], vec![2; 64 * 64 * 4 * width as usize]);
        let starts = || (0..1024).step_by(width as usize).map(|x| [0, 0, x]);
        group.bench_function(format!("gather/{} bytes", 4 * width), |bencher| {
            bencher.iter(|| {
                starts()
                    .for_each(|at| copy_box(&array, &shape, &at, &mut chunk, &extent, &[0; 3], &extent, 4))
            });
        });
        group.bench_function(format!("scatter/{} bytes", 4 * width), |bencher| {
            bencher.iter(|| {
                starts()
                    .for_each(|at| copy_box(&chunk, &extent, &[0; 3], &mut array, &shape, &at, &extent, 4))
            });
        });
        group.bench_function(format!("fill/{} bytes", 4 * width), |bencher| {
            bencher.iter(|| {
                starts().for_each(|at| fill_box(&mut array, &shape, &at, &extent, &f32::NAN.to_le_bytes()))
            });
        });
    }
}

fn transposes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("transpose");
    for (shape, size) in [1, 2, 4, 8].into_iter().flat_map(|size| [([100; 3], size), ([64, 128, 128], size)])
    {
        let src = vec![1; shape.iter().product::<u64>() as usize * size];
        let mut dst = src.clone();
        group.throughput(Throughput::Bytes(src.len() as u64));
        group.bench_function(format!("{shape:?} × {size}"), |bencher| {
            bencher.iter(|| transpose(&src, &shape, &[2, 1, 0], &mut dst, size));
        });
    }
}

criterion_group!(benches, codecs, boxes, transposes);
criterion_main!(benches);
