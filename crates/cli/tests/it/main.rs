//! The command as a user sees it: transcripts of its output and exit status.

mod check;
mod harness;
mod info;
mod read;
mod usage;
mod verify;
