//! A server that runs for the length of a task.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::shell::Result;

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// Dropping it stops the server.
pub(crate) struct Server(Child);

impl Server {
    /// Starts `command`, with its log in `folder`, and waits until it is ready.
    pub(crate) fn start(
        name: &str,
        command: &mut Command,
        folder: &Path,
        is_ready: impl Fn() -> bool,
    ) -> Result<Self> {
        let log = fs::File::create(folder.join("log"))?;
        let mut server = Self(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?);
        let start = Instant::now();
        while !is_ready() {
            if server.0.try_wait()?.is_some() || start.elapsed() > START_TIMEOUT {
                let log = fs::read_to_string(folder.join("log"))?;
                return Err(format!("{name} did not start:\n{log}").into());
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
