//! The system calls that differ between platforms, or that `std` lacks.

pub(super) use self::platform::*;

/// Whether one call can flush a whole file system and wait for it.
pub(super) const CAN_SYNC_VOLUME: bool = cfg!(target_os = "linux");

#[cfg(unix)]
mod platform {
    use std::fs::{File, OpenOptions};
    use std::io;
    use std::os::fd::{AsRawFd, IntoRawFd};
    use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
    use std::path::Path;

    /// macOS refuses a read of 2 GiB.
    const MAX_READ: usize = 1 << 30;

    /// Opens for reading. A link is tried apart, at no cost to plain files, so that one whose target is
    /// missing (a git-annex file not yet fetched) is an error and doesn't pass for an absent chunk.
    pub(crate) fn open(path: &Path) -> io::Result<File> {
        // Without O_NONBLOCK, opening a named pipe waits for a writer.
        let open = |flags| OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | flags).open(path);
        match open(libc::O_NOFOLLOW) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::ELOOP | libc::EMLINK)) => {
                super::super::entry::present(open(0))?
                    .ok_or_else(|| io::Error::other("it is a link whose target is missing"))
            }
            other => other,
        }
    }

    pub(crate) fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
        file.read_exact_at(out, offset)
    }

    /// Appends `len` bytes to `out`, which has room for them, without zeroing that room first.
    pub(crate) fn append_at(file: &File, out: &mut Vec<u8>, len: usize, offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < len {
            let room = &mut out.spare_capacity_mut()[done..len];
            let at = libc::off_t::try_from(offset + done as u64).map_err(io::Error::other)?;
            // SAFETY: the descriptor is open, and the kernel writes at most `room.len()` bytes to `room`.
            let got = unsafe {
                libc::pread(file.as_raw_fd(), room.as_mut_ptr().cast(), room.len().min(MAX_READ), at)
            };
            match usize::try_from(got).map_err(|_| io::Error::last_os_error()) {
                Ok(0) => {
                    return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it shrank while being read"));
                }
                Ok(got) => done += got,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        // SAFETY: the loop has initialised the first `len` bytes of the spare capacity.
        unsafe { out.set_len(out.len() + len) };
        Ok(())
    }

    /// Closes a file that was written. NFS, quotas and FUSE report a failed write only here, and dropping a
    /// `File` would hide that.
    pub(crate) fn close(file: File) -> io::Result<()> {
        // SAFETY: the descriptor is open, and nothing else owns it any more.
        let failed = unsafe { libc::close(file.into_raw_fd()) } != 0;
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// Whether `path` still names an open file.
    pub(crate) fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
        let (open, named) = (file.metadata()?, super::super::entry::present(std::fs::metadata(path))?);
        Ok(named.is_some_and(|named| (named.dev(), named.ino()) == (open.dev(), open.ino())))
    }

    pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
        std::fs::rename(from, to)
    }

    pub(crate) fn volume_id(metadata: &std::fs::Metadata) -> u64 {
        metadata.dev()
    }
}

#[cfg(windows)]
mod platform {
    use std::fs::File;
    use std::io;
    use std::os::windows::fs::FileExt;
    use std::path::Path;
    use std::time::Duration;

    use same_file::Handle;

    pub(crate) fn open(path: &Path) -> io::Result<File> {
        // Opening a folder is "access denied" here.
        File::open(path).map_err(|error| if path.is_dir() { io::ErrorKind::NotFound.into() } else { error })
    }

    pub(crate) fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < out.len() {
            match file.seek_read(&mut out[done..], offset + done as u64)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                got => done += got,
            }
        }
        Ok(())
    }

    pub(crate) fn append_at(file: &File, out: &mut Vec<u8>, len: usize, offset: u64) -> io::Result<()> {
        let start = out.len();
        out.resize(start + len, 0);
        read_exact_at(file, &mut out[start..], offset).inspect_err(|_| out.truncate(start))
    }

    pub(crate) fn close(_: File) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
        match super::super::entry::present(Handle::from_path(path)) {
            // A file that has been removed, but is still open somewhere.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(false),
            named => Ok(named? == Some(Handle::from_file(file.try_clone()?)?)),
        }
    }

    /// `std` replaces a file that is open, if its reader allows deletion, as zgrid's do. Python, indexers and virus
    /// scanners don't, and a folder can't move while anything in it is open. Most soon let go, so this waits.
    pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
        // ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION.
        const IN_USE: [i32; 3] = [5, 32, 33];
        // The waits double up to this, and so take about 8 s in all.
        const LONGEST_WAIT: Duration = Duration::from_millis(4096);
        let mut wait = Duration::from_millis(1);
        loop {
            match std::fs::rename(from, to) {
                Err(error) if error.raw_os_error().is_some_and(|code| IN_USE.contains(&code)) => {
                    if wait > LONGEST_WAIT {
                        let message = format!("{error}; close any program that has it open");
                        return Err(io::Error::new(error.kind(), message));
                    }
                }
                outcome => return outcome,
            }
            std::thread::sleep(wait);
            wait *= 2;
        }
    }

    pub(crate) fn volume_id(_: &std::fs::Metadata) -> u64 {
        0
    }
}

/// Flushes the file system that holds `member`.
#[cfg(target_os = "linux")]
pub(super) fn sync_volume(member: &std::fs::File) -> std::io::Result<()> {
    // SAFETY: the call takes only a descriptor, which is open.
    let failed = unsafe { libc::syncfs(std::os::fd::AsRawFd::as_raw_fd(member)) } != 0;
    if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn sync_volume(_: &std::fs::File) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}

/// Starts writing a file's pages to disk, without waiting. A failure shows at the next sync.
pub(super) fn start_writeback(_file: &std::fs::File) {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes only numbers and a descriptor, which is open.
    unsafe {
        libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(_file), 0, 0, libc::SYNC_FILE_RANGE_WRITE);
    }
}
