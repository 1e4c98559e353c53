//! The planner and the engine, against naive models.

#[cfg(feature = "engine")]
mod append;
#[cfg(feature = "engine")]
mod cases;
#[cfg(feature = "engine")]
mod jobs;
#[cfg(feature = "engine")]
mod model;
mod plans;
#[cfg(feature = "engine")]
mod scratch;
#[cfg(feature = "engine")]
mod traffic;
