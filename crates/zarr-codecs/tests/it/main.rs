//! The codecs, against zarr-python, c-blosc and naive models.

mod blosc;
mod chain;
mod damage;
mod memory;
mod numbers;
mod opaque;
mod sharding;
mod strided;
mod support;
mod vectors;
mod zstd;
