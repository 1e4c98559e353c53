//! Tests of the public API.

mod stores;
