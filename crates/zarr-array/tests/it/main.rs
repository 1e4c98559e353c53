//! Tests of the public API.

mod creating;
mod groups;
mod model;
mod reading_writing;
mod resizing;
mod selecting;
mod shards;
mod stores;
mod support;
mod verifying;
