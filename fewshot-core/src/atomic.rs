//! Changes to files that nobody sees half done.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use same_file::Handle;

use crate::{Error, Result};

/// Writes a file whole or not at all: after an error, a full disk or a kill, any earlier file is as it was.
///
/// A link stays, and its target is written. A read-only file, a device or a pipe is an error.
pub fn write_atomically(path: impl AsRef<Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let path = path.as_ref();
    let attempt = || {
        let mut file = BufWriter::new(AtomicWriteFile::open(replaceable(path)?)?);
        write(&mut file)?;
        file.into_inner()?.commit()
    };
    attempt().map_err(Error::io(path))
}

/// The file at the end of any links, which need not exist yet. Renaming over a path heeds neither its kind nor its mode.
fn replaceable(path: &Path) -> io::Result<PathBuf> {
    match path.metadata() {
        Ok(found) if !found.is_file() => Err(io::Error::other("it is a folder, a device or a pipe, and not a file")),
        Ok(found) if found.permissions().readonly() => {
            Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"))
        }
        // A loop of links ends here.
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ if path.is_symlink() => replaceable(&path.with_file_name(path.read_link()?)),
        _ => Ok(path.into()),
    }
}

/// The sole right to change a file, until this is dropped or the process ends.
///
/// The file itself cannot be locked, because saving replaces it with another. So the lock is on a hidden one beside it.
pub(crate) struct Lock {
    path: PathBuf,
    _held: Handle,
}

impl Lock {
    /// Waits for its turn.
    pub(crate) fn beside(file: &Path) -> Result<Self> {
        let path = file.with_file_name(format!(".{}.lock", file.file_name().unwrap_or_default().display()));
        let take = || loop {
            // Reading is enough to lock a file that another user made.
            let lock = File::options().write(true).create(true).truncate(false).open(&path);
            let lock = lock.or_else(|refusal| File::open(&path).or(Err(refusal)))?;
            // Others may read it, whatever the umask. Only its owner can see to that.
            #[cfg(unix)]
            if !path.is_symlink() {
                let _ = lock.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
            }
            lock.lock()?;
            let held = Handle::from_file(lock)?;
            // Whoever held it before has removed it, and a third may hold its successor.
            if Handle::from_path(&path).is_ok_and(|present| present == held) {
                return Ok(held);
            }
        };
        Ok(Self { _held: take().map_err(Error::io(&path))?, path })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // One that stays does no harm.
        let _ = fs::remove_file(&self.path);
    }
}
