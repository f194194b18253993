use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::listing::{list, sort_paths, walk};
use super::names::{escaped, sort_classes};
use crate::augment::{Frames, is_image_file};
use crate::error::item;
use crate::{Dataset, Error, Image, Result};

/// Image files on disk, read on demand. For videos or a label table, see `Recordings`.
///
/// Names sort as people count (`frame2` before `frame10`). Hidden files, `Thumbs.db` and the like are passed over,
/// links are followed unless they loop, and each page of a multi-page TIFF is an image.
#[derive(Clone, Debug, Default)]
pub struct Folder {
    classes: Vec<String>,
    entries: Vec<Entry>,
    skipped: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
struct Entry {
    path: PathBuf,
    /// How many of the path's first components only say where the set lies.
    root: usize,
    /// The page, in a file that has several.
    page: Option<(Arc<Frames>, usize)>,
    label: Option<usize>,
    group: Option<usize>,
}

impl Entry {
    fn named(&self, path: String) -> String {
        self.page.iter().fold(path, |path, (_, page)| format!("{path}#{}", page + 1))
    }
}

impl Folder {
    /// Opens a folder that has a subfolder for each class.
    ///
    /// Within a class, each further subfolder or multi-page file is a clip: its images share a [`Dataset::group`].
    /// Fails if the folder cannot be listed, or no subfolder has an image.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let this = Self::scan_classes(folder.as_ref())?;
        if this.is_empty() { Err(Error::NoClassFolders { path: folder.as_ref().into() }) } else { Ok(this) }
    }

    /// As [`open`](Self::open), but the set may be empty.
    pub(crate) fn scan_classes(folder: &Path) -> Result<Self> {
        let mut this = Self::default();
        let mut names = Vec::new();
        for child in list(folder, &mut |loose| this.skipped.push(loose))? {
            let before = this.len();
            this.add_folder(&child)?;
            if this.len() == before {
                this.skipped.push(child);
            } else {
                names.resize(this.len(), escaped(child.file_name().unwrap_or_default()));
            }
        }
        sort_paths(&mut this.skipped);
        let labels;
        (this.classes, labels) = sort_classes(&names);
        this.entries.iter_mut().zip(labels).for_each(|(entry, label)| entry.label = Some(label));
        Ok(this)
    }

    /// Gathers files, and the images in folders at any depth, in the order given and with no labels.
    ///
    /// A file named here is taken whatever it holds, so a missing or bad one is an error when its image is read.
    pub fn unlabelled(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().into()).collect();
        let this = Self::scan(&paths)?;
        if this.is_empty() { Err(Error::NoImages { paths }) } else { Ok(this) }
    }

    /// As [`unlabelled`](Self::unlabelled), but the set may be empty.
    pub(crate) fn scan(paths: &[PathBuf]) -> Result<Self> {
        let mut this = Self::default();
        for path in paths {
            if path.is_dir() {
                this.add_folder(path)?;
            } else {
                this.add_file(path.clone(), path, several_pages(path), None);
            }
        }
        Ok(this)
    }

    /// Adds a file that a table in `folder` names.
    pub(crate) fn add_listed(&mut self, file: &Path, folder: &Path) {
        let top = file.strip_prefix(folder).ok().and_then(|name| name.iter().next()).map(|first| folder.join(first));
        self.add_file(file.into(), top.as_deref().unwrap_or(file), several_pages(file), None);
    }

    /// The file that holds the image at an index; the empty path if there is no such image.
    pub fn path(&self, index: usize) -> &Path {
        self.entries.get(index).map_or(Path::new(""), |entry| &entry.path)
    }

    /// What was left out, junk aside: files that are not images, images outside any class, and empty class folders.
    pub fn skipped(&self) -> &[PathBuf] {
        &self.skipped
    }

    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let mut files = Vec::new();
        walk(folder, |file| files.push(file))?;
        sort_paths(&mut files);
        let pages: Vec<_> = files.par_iter().map(|file| is_image_file(file).then(|| several_pages(file))).collect();
        let mut clips = HashMap::new();
        for (file, pages) in files.into_iter().zip(pages) {
            let Some(pages) = pages else {
                self.skipped.push(file);
                continue;
            };
            // A clip is numbered by its first image, which no other group can have.
            let clip = file.parent().filter(|&parent| parent != folder);
            let group = clip.map(|clip| *clips.entry(clip.to_owned()).or_insert(self.entries.len()));
            self.add_file(file, folder, pages, group);
        }
        Ok(())
    }

    /// `top` is the class folder, or the file or folder that was given, with which the image's short id starts.
    fn add_file(&mut self, path: PathBuf, top: &Path, pages: Option<Arc<Frames>>, group: Option<usize>) {
        let root = top.components().count() - usize::from(top.file_name().is_some());
        let Some(pages) = pages else { return self.entries.push(Entry { path, root, page: None, label: None, group }) };
        let group = group.or(Some(self.entries.len()));
        let entry = |page| Entry { path: path.clone(), root, page: Some((pages.clone(), page)), label: None, group };
        self.entries.extend((0..pages.len()).map(entry));
    }
}

/// A damaged file counts as one image, so that its error comes when it is read and the other files go on.
fn several_pages(path: &Path) -> Option<Arc<Frames>> {
    Frames::open(path).ok().filter(|pages| pages.len() > 1).map(Arc::new)
}

impl Dataset for Folder {
    fn len(&self) -> usize {
        self.entries.len()
    }

    fn image(&self, index: usize) -> Result<Image> {
        self.reduced_image(index, usize::MAX)
    }

    fn reduced_image(&self, index: usize, least_side: usize) -> Result<Image> {
        let Entry { path, page, .. } = item("image", &self.entries, index)?;
        Ok(page.as_ref().map_or_else(|| Image::open_reduced(path, least_side), |(pages, page)| pages.get(*page))?)
    }

    /// The path, followed for a multi-page file by `#` and the page, counted from 1.
    fn id(&self, index: usize) -> String {
        self.entries.get(index).map(|entry| entry.named(entry.path.display().to_string())).unwrap_or_default()
    }

    /// As the id, from the class folder on; without labels, from the name of the file or folder that was given.
    fn short_id(&self, index: usize) -> String {
        let Some(entry) = self.entries.get(index) else { return String::new() };
        entry.named(Vec::from_iter(entry.path.iter().skip(entry.root).map(escaped)).join("/"))
    }

    fn classes(&self) -> &[String] {
        &self.classes
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.entries.get(index)?.label
    }

    fn group(&self, index: usize) -> Option<usize> {
        self.entries.get(index)?.group
    }
}
