//! Forcing files and folders to disk, as cheaply as each system allows.

use std::fs::File;
use std::io;
use std::path::Path;

pub(super) use self::platform::{Batch, before_rename};

/// Opens a file or a folder, and has `flush` flush it.
#[cfg(unix)]
fn with_open(path: &Path, flush: impl FnOnce(File) -> io::Result<()>) -> io::Result<()> {
    match File::open(path).and_then(flush) {
        // Some network file systems can't flush a folder, and one above the store may be unreadable.
        Err(error)
            if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOTSUP | libc::EACCES))
                && path.is_dir() =>
        {
            Ok(())
        }
        other => other,
    }
}

/// Opens a file, and has `flush` flush it. Folders are left to the file system's journal.
#[cfg(windows)]
fn with_open(path: &Path, flush: impl FnOnce(File) -> io::Result<()>) -> io::Result<()> {
    if path.is_dir() { Ok(()) } else { flush(File::options().write(true).open(path)?) }
}

#[cfg(not(target_vendor = "apple"))]
mod platform {
    use std::io;
    use std::path::Path;

    /// Files and folders that are all on disk once [`finish`](Self::finish) has returned.
    pub(crate) struct Batch;

    impl Batch {
        pub(crate) fn new() -> Self {
            Self
        }

        pub(crate) fn add(&self, path: &Path) -> io::Result<()> {
            super::with_open(path, |file| file.sync_all())
        }

        pub(crate) fn finish(self) -> io::Result<()> {
            Ok(())
        }
    }

    /// Makes sure that a file's content reaches the disk before a name that it gets after this.
    pub(crate) fn before_rename(path: &Path) -> io::Result<()> {
        Batch.add(path)
    }
}

/// Here `fsync` only hands a file to the drive, and `F_FULLFSYNC`, which `File::sync_all` uses, also empties the
/// drive's whole cache. That is slow, but by fcntl(2) it also saves all that `fsync` handed to that device
/// before. So a batch needs one for each device, and not for each file.
#[cfg(target_vendor = "apple")]
mod platform {
    use std::collections::HashMap;
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;
    use std::sync::{Mutex, PoisonError};

    use crate::workers::lock;

    /// Files and folders that are all on disk once [`finish`](Self::finish) has returned.
    pub(crate) struct Batch {
        /// An open file or folder on each device.
        devices: Mutex<HashMap<u64, File>>,
    }

    impl Batch {
        pub(crate) fn new() -> Self {
            Self { devices: Mutex::default() }
        }

        pub(crate) fn add(&self, path: &Path) -> io::Result<()> {
            super::with_open(path, |file| {
                fsync(&file)?;
                let device = file.metadata()?.dev();
                lock(&self.devices).entry(device).or_insert(file);
                Ok(())
            })
        }

        pub(crate) fn finish(self) -> io::Result<()> {
            let devices = self.devices.into_inner().unwrap_or_else(PoisonError::into_inner);
            devices.values().try_for_each(|member| first_supported(member, &[libc::F_FULLFSYNC]))
        }
    }

    /// Makes sure that a file's content reaches the disk before a name that it gets after this. A barrier orders
    /// the two, and doesn't wait for the drive's cache.
    pub(crate) fn before_rename(path: &Path) -> io::Result<()> {
        super::with_open(path, |file| first_supported(&file, &[libc::F_BARRIERFSYNC, libc::F_FULLFSYNC]))
    }

    /// Flushes by the first of `commands` that the file system has. Network ones may have only `fsync`.
    fn first_supported(file: &File, commands: &[libc::c_int]) -> io::Result<()> {
        const UNSUPPORTED: [i32; 4] = [libc::ENOTSUP, libc::EOPNOTSUPP, libc::EINVAL, libc::ENOTTY];
        for &command in commands {
            // SAFETY: these commands take only a descriptor, which is open.
            match checked(|| unsafe { libc::fcntl(file.as_raw_fd(), command) }) {
                Err(error) if error.raw_os_error().is_some_and(|code| UNSUPPORTED.contains(&code)) => {}
                outcome => return outcome,
            }
        }
        fsync(file)
    }

    fn fsync(file: &File) -> io::Result<()> {
        // SAFETY: the call takes only a descriptor, which is open.
        checked(|| unsafe { libc::fsync(file.as_raw_fd()) })
    }

    /// Makes a system call, and again if a signal interrupts it.
    fn checked(call: impl Fn() -> libc::c_int) -> io::Result<()> {
        while call() == -1 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(())
    }
}
