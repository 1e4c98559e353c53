//! Runs the command in a folder of its own.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use grid_introspect::store::{LocalStore, Store};

/// A temporary working folder. Locations in it are relative, so transcripts don't depend on where it is.
pub(crate) struct Dir(tempfile::TempDir);

/// What a run printed and returned. It displays as a transcript: stdout, stderr, and a failing status.
pub(crate) struct Ran {
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
    /// `None` if a signal ended it.
    pub(crate) code: Option<i32>,
}

impl Dir {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub(crate) fn store(&self, relative: &str) -> Arc<dyn Store> {
        Arc::new(LocalStore::new(self.path(relative)))
    }

    /// Writes a file, with the folders above it.
    pub(crate) fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    /// The command with no arguments yet, and none of the caller's cloud settings.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_zgrid"));
        command.current_dir(self.0.path()).env_clear().env("TMPDIR", self.0.path());
        command
    }

    /// Runs a line of arguments that spaces separate.
    pub(crate) fn run(&self, line: &str) -> Ran {
        self.run_args(line.split_whitespace())
    }

    pub(crate) fn run_args(&self, args: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> Ran {
        let output = self.command().args(args).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        let stderr = stderr.replace(&format!("{}/", self.0.path().display()), "");
        Ran { stdout: output.stdout, stderr, code: output.status.code() }
    }
}

impl Ran {
    /// Its stdout; it must have succeeded.
    #[track_caller]
    pub(crate) fn ok(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self}");
        str::from_utf8(&self.stdout).unwrap()
    }

    /// Its stdout as JSON; it must have succeeded.
    #[track_caller]
    pub(crate) fn json(&self) -> grid_introspect::meta::json::Value {
        grid_introspect::meta::json::parse(self.ok().as_bytes()).unwrap()
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", String::from_utf8_lossy(&self.stdout), self.stderr)?;
        match self.code {
            Some(0) => Ok(()),
            Some(code) => write!(f, "[exit {code}]"),
            None => write!(f, "[killed]"),
        }
    }
}
