use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use fewshot_core::internal::write_atomically;
use fewshot_core::ndarray::Array2;
use fewshot_core::{Dataset, Embedder, Error, Folder, Image, Progress, Result, embed_all, labels};

use crate::{classes_of, flat};

/// A folder in which each of these paths holds a PNG.
fn folder_of(images: &[&str]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (level, name) in images.iter().enumerate() {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, flat(level as u8).to_png().unwrap()).unwrap();
    }
    root
}

fn names(folder: &Folder, root: &Path) -> Vec<String> {
    let name = |index| folder.path(index).strip_prefix(root).unwrap().to_string_lossy().replace('\\', "/");
    (0..folder.len()).map(name).collect()
}

#[test]
fn a_folder_is_read_as_people_leave_it() {
    let images = ["state 2/frame2.PNG", "state 2/frame10.jpg", "state 2/no extension", "state 10/a.png", "火焰/б.png"];
    let junk = ["state 2/._frame2.PNG", "state 2/.ipynb_checkpoints/a.png", "__MACOSX/a.png", "state 2/Thumbs.db"];
    let root = folder_of(&[&images[..], &junk, &["overview.png"]].concat());
    fs::write(root.path().join("state 2/notes.txt"), "BMW burner, P1 valve open").unwrap();
    fs::create_dir(root.path().join("empty")).unwrap();

    let folder = Folder::open(&root).unwrap();
    assert_eq!(folder.classes(), ["state 2", "state 10", "火焰"]);
    assert_eq!(names(&folder, root.path()), images);
    assert_eq!(labels(&folder).unwrap(), [0, 0, 0, 1, 2]);
    assert!((0..5).all(|index| folder.image(index).unwrap() == flat(index as u8)));
    assert_eq!(folder.skipped(), ["empty", "overview.png", "state 2/notes.txt"].map(|name| root.path().join(name)));
}

#[test]
fn subfolders_are_clips() {
    let root = folder_of(&["a/day/1.png", "a/day/2.png", "a/loose.png", "a/night/1.png", "b/day/1.png"]);
    let folder = Folder::open(&root).unwrap();
    assert_eq!((0..5).map(|index| folder.group(index)).collect::<Vec<_>>(), [Some(0), Some(0), None, Some(3), Some(4)]);
}

#[test]
fn pages_are_the_frames_of_a_clip_in_any_order() {
    let root = folder_of(&["a/first.png"]);
    // Saved by Pillow; page n is flat at level n.
    fs::write(root.path().join("a/stack.tif"), include_bytes!("../fixtures/five_pages.tiff")).unwrap();
    let folder = Folder::open(&root).unwrap();
    assert_eq!(folder.len(), 6);
    assert!(folder.id(5).ends_with("stack.tif#5"));
    for page in [1, 2, 4, 0, 3, 3] {
        assert_eq!((folder.image(page + 1).unwrap(), folder.group(page + 1)), (flat(page as u8), Some(1)));
    }
}

#[test]
fn accents_are_spelled_one_way() {
    assert_eq!(Folder::open(folder_of(&["e\u{301}teint/1.png"])).unwrap().classes(), ["\u{e9}teint"]);
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_round_loops() {
    let root = folder_of(&["train/a/clip/1.png", "elsewhere/2.png", "test/a/3.png"]);
    let train = root.path().join("train");
    let links = [("a/self", "."), ("a/up", ".."), ("a/far", "../.."), ("a/latest", "clip"), ("all", "."), ("a/x", "x")];
    for (link, target) in links.into_iter().chain([("b", "../elsewhere"), ("b/back", "../train")]) {
        std::os::unix::fs::symlink(target, train.join(link)).unwrap();
    }
    assert_eq!(names(&Folder::open(&train).unwrap(), &train), ["a/clip/1.png", "b/2.png"]);
}

#[test]
fn errors_name_the_place() {
    let root = folder_of(&["1.png"]);
    let missing = root.path().join("missing");
    assert!(matches!(Folder::open(&missing), Err(Error::Io { path, .. }) if path == missing));
    assert!(matches!(Folder::open(&root), Err(Error::NoClassFolders { .. })));
    assert!(matches!(Folder::unlabelled([&folder_of(&[])]), Err(Error::NoImages { .. })));

    fs::write(root.path().join("2.png"), "half").unwrap();
    let folder = Folder::unlabelled([root.path(), &missing]).unwrap();
    assert!(folder.image(0).is_ok());
    assert!(folder.image(1).unwrap_err().to_string().contains("2.png"));
    assert!(folder.image(2).unwrap_err().to_string().contains("missing"));
    assert!(labels(&folder).unwrap_err().to_string().ends_with("1.png has no label"));
}

struct Level;

impl Embedder for Level {
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
        Ok(Array2::from_shape_fn((images.len(), 1), |(row, _)| (images[row].unit_samples()[0] * 255.0).round()))
    }
}

#[test]
fn a_pass_keeps_the_order_and_can_be_cancelled() {
    let data = classes_of(&[30, 30, 17]);
    let features = embed_all(&Level, &data, &Progress::default()).unwrap();
    assert_eq!(features.iter().map(|&level| level as usize).collect::<Vec<_>>(), labels(&data).unwrap());
    let stop = Progress::new(|step| if step.done > 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) });
    assert!(matches!(embed_all(&Level, &data, &stop), Err(Error::Cancelled)));
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("file");
    write_atomically(&path, |file| file.write_all(b"old")).unwrap();
    let failed = write_atomically(&path, |file| {
        file.write_all(&[0; 100_000])?;
        Err(std::io::ErrorKind::StorageFull.into())
    });
    assert!(matches!(failed, Err(Error::Io { .. })));
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(root.path().read_dir().unwrap().count(), 1);
}

#[test]
fn letter_case_counts_only_where_it_tells_two_classes_apart() {
    let classes = ["red_iron", "Scale", "scale", "caf\u{e9}"].map(String::from);
    let found = ["Red_Iron", "scale", "SCALE", "CAFE\u{301}", "rust"]
        .map(|name| fewshot_core::internal::find_class(&classes, name));
    assert_eq!(found, [Some(0), Some(2), None, Some(3), None]);
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_are_not_utf_8_stay_apart() {
    use std::os::unix::ffi::OsStrExt;

    let root = tempfile::tempdir().unwrap();
    for name in [b"d\xe9faut", b"d\xe8faut"] {
        let class = root.path().join(std::ffi::OsStr::from_bytes(name));
        std::fs::create_dir(&class).unwrap();
        std::fs::write(class.join("1.png"), crate::flat(0).to_png().unwrap()).unwrap();
    }
    assert_eq!(Folder::open(root.path()).unwrap().classes(), ["d\\xe8faut", "d\\xe9faut"]);
}
