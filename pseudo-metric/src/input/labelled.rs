//! Images with their classes, from class folders or from a table that lists them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use fewshot_core::internal::find_class;
use fewshot_core::{Dataset, Folder, Image};

use super::table::{Text, unreadable};
use crate::{Error, Result, check};

/// Reads labelled images from a folder with a subfolder for each class, or from a text table.
///
/// The table has a column of image files, relative to the table, and one of names from `classes`. Fails if a file is
/// missing, or has an unknown class or two classes.
pub fn open_labelled(path: impl AsRef<Path>, classes: &[String]) -> Result<Box<dyn Dataset>> {
    let path = path.as_ref();
    if path.is_dir() {
        return Ok(Box::new(Folder::open(path)?));
    }
    let (labels, files) = Text::open(path)?.into_labels(0, |label| find_class(classes, label).is_some())?;
    let files = files.ok_or_else(|| unreadable(path, "it needs a column of image files beside the classes"))?;
    let (mut paths, mut label_of) = (Vec::new(), HashMap::new());
    for (file, label) in files.iter().zip(labels).filter(|(_, label)| !label.is_empty()) {
        let unknown = || Error::UnknownClass {
            what: path.display().to_string(),
            class: label.clone(),
            classes: classes.to_vec(),
        };
        let label = find_class(classes, &label).ok_or_else(unknown)?;
        // A table that was written on Windows may be read anywhere.
        let image = path.with_file_name(file.replace('\\', "/"));
        if !image.is_file() {
            return Err(unreadable(path, format!("there is no file {}", image.display())));
        }
        match label_of.insert(image.clone(), label) {
            None => paths.push(image),
            Some(earlier) if earlier == label => {}
            Some(_) => return Err(unreadable(path, format!("it gives {file} two classes"))),
        }
    }
    check::at_least(path.display(), "labelled images", paths.len(), 1)?;
    Ok(Box::new(Listed { images: Folder::unlabelled(paths)?, classes: classes.to_vec(), label_of }))
}

struct Listed {
    images: Folder,
    classes: Vec<String>,
    label_of: HashMap<PathBuf, usize>,
}

impl Dataset for Listed {
    fn len(&self) -> usize {
        self.images.len()
    }

    fn image(&self, index: usize) -> fewshot_core::Result<Image> {
        self.images.image(index)
    }

    fn id(&self, index: usize) -> String {
        self.images.id(index)
    }

    fn short_id(&self, index: usize) -> String {
        self.images.short_id(index)
    }

    fn classes(&self) -> &[String] {
        &self.classes
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.label_of.get(self.images.path(index)).copied()
    }
}
