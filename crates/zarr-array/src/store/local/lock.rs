//! Advisory locks, as locked files that go when their last holder lets go.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::root::LocalStore;
use super::sys;
use super::write::with_parent;
use crate::store::{Lock, LockMode};

struct LockFile {
    file: File,
    path: PathBuf,
    /// Whether its folder was made for it.
    made_folder: bool,
}

pub(super) fn take(store: &LocalStore, path: PathBuf, mode: LockMode) -> io::Result<Lock> {
    let made_folder = path.parent().is_some_and(|folder| !folder.exists());
    let open = || OpenOptions::new().read(true).write(true).create(true).truncate(false).open(&path);
    let mut waits_left = 25;
    loop {
        let mut file = match with_parent(store, &path, &open) {
            // A killed process of another user has left the file. It can still be locked, but for NFS.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                File::open(&path).or(Err(error))?
            }
            opened => opened?,
        };
        let outcome = match mode {
            LockMode::Exclusive => file.try_lock(),
            LockMode::Shared => file.try_lock_shared(),
            LockMode::Wait => file.lock().map_err(TryLockError::Error),
        };
        match outcome {
            Err(TryLockError::WouldBlock) => {
                // The last of those who shared it holds it alone for a moment, to remove it.
                if mode == LockMode::Shared && waits_left > 0 {
                    waits_left -= 1;
                    std::thread::sleep(Duration::from_millis(20));
                    continue;
                }
                let text = io::read_to_string(&file).unwrap_or_default();
                return Ok(Lock::Busy {
                    holder: text.lines().next().unwrap_or("another process").to_owned(),
                });
            }
            Err(TryLockError::Error(error)) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(TryLockError::Error(_)) => {
                let _ = fs::remove_file(&path);
                return Ok(Lock::Unsupported);
            }
            // Its last holder has removed it meanwhile, and others would lock a new one.
            Ok(()) if !sys::is_same_file(&file, &path)? => {}
            Ok(()) => {
                // The name serves only messages, so a full disk doesn't matter here.
                let holder =
                    format!("process {} on {}\n", std::process::id(), gethostname::gethostname().display());
                let _ = file.write_all(holder.as_bytes());
                return Ok(Lock::Held(Box::new(LockFile { file, path, made_folder })));
            }
        }
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // On Windows a handle's own lock stands in the way of another.
        if cfg!(windows) {
            let _ = self.file.unlock();
        }
        let is_last = self.file.try_lock().is_ok();
        if is_last && sys::is_same_file(&self.file, &self.path).unwrap_or(false) {
            let _ = fs::remove_file(&self.path);
            if let Some(folder) = self.path.parent().filter(|_| self.made_folder) {
                // This fails, as it should, unless the folder is empty.
                let _ = fs::remove_dir(folder);
            }
        }
    }
}
