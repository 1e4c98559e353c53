//! The command as a user sees it: transcripts of its output and exit status.

mod harness;
mod usage;
