//! What other tools offer, under their names.

pub mod rechunkit;
