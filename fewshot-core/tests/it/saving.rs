//! Saving onto what is not a plain, writable file.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use fewshot_core::Result;
use fewshot_core::internal::write_atomically;

fn write(path: &Path) -> Result<()> {
    write_atomically(path, |file| file.write_all(b"new"))
}

#[test]
fn a_link_stays_and_its_target_is_written_with_its_own_mode() {
    let folder = tempfile::tempdir().unwrap();
    let [real, near, far, circle] = ["real", "near", "far", "circle"].map(|name| folder.path().join(name));
    symlink("real", &near).and(symlink(&near, &far)).and(symlink("circle", &circle)).unwrap();
    write(&far).unwrap();
    fs::write(&real, "old").and(fs::set_permissions(&real, Permissions::from_mode(0o640))).unwrap();
    write(&far).unwrap();
    assert!(near.is_symlink() && far.is_symlink() && fs::read(&real).unwrap() == b"new");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(write(&circle).is_err());
}

#[test]
fn a_read_only_file_and_what_is_no_file_are_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let [locked, socket] = ["locked", "socket"].map(|name| folder.path().join(name));
    fs::write(&locked, "old").and(fs::set_permissions(&locked, Permissions::from_mode(0o444))).unwrap();
    assert!(write(&locked).unwrap_err().to_string().contains("read-only") && fs::read(&locked).unwrap() == b"old");
    UnixListener::bind(&socket).unwrap();
    assert!(write(&socket).unwrap_err().to_string().contains("not a file") && !socket.is_file());
}
