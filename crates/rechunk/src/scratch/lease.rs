//! The scratch of a job with a versioned target. No record names it, so after a kill only a lock that nobody
//! holds shows that it is abandoned.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::place::ScratchPlace;

const ENDING: &str = ".lease";

/// A locked file beside a job's scratch folder.
pub(crate) struct Lease {
    path: PathBuf,
    _locked: File,
}

impl Lease {
    /// Deletes what killed jobs left in `parent`, and keeps others from deleting this job's.
    pub(crate) fn take(parent: &Path, job: u64) -> io::Result<Self> {
        // A shared disk may not share its locks, so only leases of this machine count.
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        fs::create_dir_all(parent)?;
        for entry in fs::read_dir(parent)?.flatten() {
            let name = entry.file_name();
            let folder = name.to_str().and_then(|name| name.strip_suffix(ENDING));
            if let Some(folder) = folder.filter(|folder| folder.starts_with(ScratchPlace::PREFIX))
                && entry.file_type().is_ok_and(|kind| kind.is_file())
                && let Ok(file) = File::open(entry.path())
                && io::read_to_string(&file).is_ok_and(|text| text == format!("{boot}."))
                && file.try_lock().is_ok()
            {
                let _ = fs::remove_dir_all(parent.join(folder));
                let _ = fs::remove_file(entry.path());
            }
        }
        let path = parent.join(ScratchPlace::folder(job) + ENDING);
        let mut file = File::create_new(&path)?;
        let lease = Self { path, _locked: file.try_clone()? };
        // It gets its text only once it is locked.
        file.lock()?;
        file.write_all(format!("{boot}.").as_bytes())?;
        Ok(lease)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
