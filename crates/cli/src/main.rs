//! The `zgrid` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    zgrid::run(std::env::args_os()).into()
}
