//! Finds files as people leave them: among junk, behind links and numbered without padding.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// A key under which `frame2` sorts before `frame10`, whatever the case. Equal keys mean equal names.
pub(crate) fn natural_key(name: &str) -> impl Ord + use<> {
    let lower = name.to_lowercase();
    let runs = lower.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| {
        let digits = run[0].is_ascii_digit();
        let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
        // Comparing lengths first orders numbers of any size.
        (!digits, if digits { run.len() - zeros } else { 0 }, run[zeros..].to_vec())
    });
    (runs.collect::<Vec<_>>(), name.to_owned())
}

/// Whether an operating system or an editor, and not the user, put this name there.
fn is_junk(name: &str) -> bool {
    const JUNK: [&str; 6] = ["thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "$recycle.bin"];
    name.starts_with('.') || JUNK.iter().any(|junk| name.eq_ignore_ascii_case(junk))
}

/// What a folder holds, junk aside, in natural order.
pub(crate) fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in folder.read_dir().map_err(Error::io(folder))? {
        let entry = entry.map_err(Error::io(folder))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !is_junk(&name) {
            found.push((natural_key(&name), entry.path()));
        }
    }
    found.sort();
    Ok(found.into_iter().map(|(_, path)| path).collect())
}

/// The files in a folder at any depth, in natural order. Links are followed, but no folder is entered twice.
pub(crate) fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    walk(folder, &mut HashSet::new(), &mut files)?;
    Ok(files)
}

/// Whether `child` is a link to the folder that holds it, or to one above.
pub(crate) fn leads_back(child: &Path) -> bool {
    let Some(target) = child.is_symlink().then(|| child.canonicalize().ok()).flatten() else { return false };
    child.ancestors().skip(1).filter_map(|folder| folder.canonicalize().ok()).any(|folder| folder.starts_with(&target))
}

fn walk(folder: &Path, entered: &mut HashSet<PathBuf>, files: &mut Vec<PathBuf>) -> Result<()> {
    if !entered.insert(folder.canonicalize().map_err(Error::io(folder))?) {
        return Ok(());
    }
    for child in children(folder)? {
        if !child.is_dir() {
            files.push(child);
        } else if !leads_back(&child) {
            walk(&child, entered, files)?;
        }
    }
    Ok(())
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
