//! The command as a user sees it: transcripts of its output and exit status.

mod accounting;
mod check;
mod clouds;
mod consolidated;
#[cfg(target_os = "linux")]
mod damage;
mod dates;
mod harness;
mod hostile;
mod images;
mod info;
#[cfg(unix)]
mod kills;
#[cfg(target_os = "linux")]
mod memory;
mod overlap;
mod ownership;
mod plan;
mod read;
mod rechunk;
mod repo;
mod update;
mod usage;
mod verify;
