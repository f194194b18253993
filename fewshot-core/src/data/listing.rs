//! Finds files as people leave them: among junk, behind links and numbered without padding.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::{Error, FaultMap, Result};

/// A key under which `frame2` sorts before `frame10`, whatever the case. Equal keys mean equal names.
pub(crate) fn natural_key(name: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(2 * name.len() + 8);
    for run in name.to_lowercase().as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
        if run[0].is_ascii_digit() {
            // Comparing lengths first orders numbers of any size.
            key.extend([b'0', u8::try_from(run.len() - zeros).unwrap_or(u8::MAX)]);
        }
        key.extend(&run[zeros..]);
    }
    key.push(0);
    key.extend(name.as_bytes());
    key
}

/// Whether an operating system, an editor or a detector, and not the user, put this name there.
fn is_junk(name: &str) -> bool {
    const JUNK: [&str; 6] = ["thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "$recycle.bin"];
    name.starts_with('.') || name.ends_with(FaultMap::SUFFIX) || JUNK.iter().any(|junk| name.eq_ignore_ascii_case(junk))
}

/// Sorts paths folder by folder, each in natural order.
pub(crate) fn sort_paths(paths: &mut [PathBuf]) {
    // The lowest character puts a folder's files before those of a folder with a longer name.
    paths.sort_by_cached_key(|path| natural_key(&path.to_string_lossy().replace(std::path::is_separator, "\u{1}")));
}

/// Hands `visit` each file in a folder, in no order, and gives its subfolders, sorted. Junk and loops are left out.
pub(super) fn list(folder: &Path, visit: &mut impl FnMut(PathBuf)) -> Result<Vec<PathBuf>> {
    let mut subfolders = Vec::new();
    for entry in folder.read_dir().map_err(Error::io(folder))? {
        let entry = entry.map_err(Error::io(folder))?;
        let path = entry.path();
        if is_junk(&entry.file_name().to_string_lossy()) {
            continue;
        }
        // A broken link is visited, so that it is reported. A pipe or a device is not: reading it might never end.
        if entry.file_type().is_ok_and(|kind| kind.is_file()) || path.is_file() || !path.exists() {
            visit(path);
        } else if path.is_dir() && !leads_back(&path) {
            subfolders.push(path);
        }
    }
    sort_paths(&mut subfolders);
    Ok(subfolders)
}

/// The files and subfolders in a folder, in natural order and without junk, as [`Folder`](super::Folder) sees them.
/// Fails if the folder cannot be listed.
pub fn list_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut children = Vec::new();
    let subfolders = list(folder, &mut |file| children.push(file))?;
    children.extend(subfolders);
    sort_paths(&mut children);
    Ok(children)
}

/// Hands `visit` each file in a folder at any depth. Links are followed, but no folder is entered twice.
pub(crate) fn walk(folder: &Path, mut visit: impl FnMut(PathBuf)) -> Result<()> {
    let (mut pending, mut entered) = (vec![folder.to_owned()], HashSet::new());
    while let Some(folder) = pending.pop() {
        if entered.insert(folder.canonicalize().map_err(Error::io(&folder))?) {
            pending.extend(list(&folder, &mut visit)?.into_iter().rev());
        }
    }
    Ok(())
}

/// Whether `child` is a link to a folder that it was reached through, or to one above.
fn leads_back(child: &Path) -> bool {
    let Some(target) = child.is_symlink().then(|| child.canonicalize().ok()).flatten() else { return false };
    child.ancestors().skip(1).filter_map(|folder| folder.canonicalize().ok()).any(|folder| folder.starts_with(&target))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::natural_key;

    #[test]
    fn names_sort_as_people_count() {
        let sorted = ["007", "8", "a", "B", "frame02", "frame2", "Frame10", "frame99999999999999999999999", "é"];
        let mut names = sorted;
        names.reverse();
        names.sort_by_key(|name| natural_key(name));
        assert_eq!(names, sorted);
    }

    proptest! {
        #[test]
        fn numbers_keep_their_order(a: u64, b: u64, prefix in "[a-zé _]{0,4}") {
            let key = |n| natural_key(&format!("{prefix}{n}.png"));
            prop_assert_eq!(key(a).cmp(&key(b)), a.cmp(&b));
        }
    }
}
