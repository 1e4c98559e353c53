//! Stores and servers that misbehave on demand, and the outside things that some tests need.
//!
//! - Nothing here listens on, or connects to, anything but loopback.
//! - A helper whose outside thing is missing prints that the test skips, and returns `None`. It fails instead if
//!   `ZGRID_TEST_REQUIRE` lists that thing.
//! - A helper that can't do its job panics: it runs only in tests.

mod faulty;
mod google;
mod outside;
mod places;
mod server;

pub use faulty::{Call, Counts, FaultyStore, Op};
pub use outside::{FieldStores, S3Place, cases, field_stores, s3_place, skip, skips_slow};
pub use places::CloudPlace;
pub use server::{Mishap, Request, Response, Server};
