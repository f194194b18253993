//! Omniglot's folders as data sets.

use std::path::Path;

use anyhow::{Context, Result};
use fewshot_core::augment::{Invert, Pipeline, QuarterTurns, Resize};
use fewshot_core::internal::list_folder;
use fewshot_core::{Dataset, Folder, Image, Memory, Transform};
use rayon::prelude::*;

pub const SIDE: usize = 28;

/// White ink on black, so that a convolution's padding looks like paper.
fn shrunk(drawing: &Image) -> Result<Image> {
    Ok(Pipeline::new().then(Resize::new(SIDE, SIDE)).then(Invert).apply(drawing, 0)?)
}

/// Each character in these folders, turned in four ways, as four classes.
fn characters(folders: &[impl AsRef<Path> + Sync]) -> Result<Memory> {
    let character = |folder: &Path| {
        let (drawings, mut turned) = (Folder::unlabelled([folder])?, Vec::new());
        for index in 0..drawings.len() {
            let drawing = shrunk(&drawings.image(index)?)?;
            for turns in 0..4 {
                turned.push((QuarterTurns(turns).apply(&drawing, 0)?, format!("{} {turns}", folder.display())));
            }
        }
        Ok(turned)
    };
    let all = folders.par_iter().map(|folder| character(folder.as_ref())).collect::<Result<Vec<_>>>()?;
    Ok(Memory::new(all.into_iter().flatten()))
}

/// One of the splits of Vinyals et al., which cut across the background and evaluation sets.
pub fn split(root: &Path, name: &str) -> Result<Memory> {
    let list = root.join(format!("splits/vinyals/{name}.txt"));
    let lines = std::fs::read_to_string(&list).with_context(|| format!("cannot read {}", list.display()))?;
    let folder = |character: &str| {
        let places = ["images_background", "images_evaluation"].map(|set| root.join(set).join(character));
        places.into_iter().find(|place| place.is_dir()).with_context(|| format!("there is no character {character}"))
    };
    characters(&lines.lines().filter_map(|line| line.strip_suffix("/rot000")).map(folder).collect::<Result<Vec<_>>>()?)
}

/// The alphabets that the one-shot runs do not draw on.
pub fn background(root: &Path) -> Result<Memory> {
    let mut folders = Vec::new();
    for alphabet in list_folder(&root.join("images_background"))? {
        folders.extend(list_folder(&alphabet)?);
    }
    characters(&folders)
}

/// The examples and the queries of each one-shot run.
pub fn runs(root: &Path) -> Result<Vec<[Memory; 2]>> {
    let runs = root.join("one_shot_runs");
    let run = |folder: &Path| {
        let list = folder.join("class_labels.txt");
        let lines = std::fs::read_to_string(&list).with_context(|| format!("cannot read {}", list.display()))?;
        let (mut examples, mut queries) = (Vec::new(), Vec::new());
        for (query, example) in lines.lines().filter_map(|line| line.trim().split_once(' ')) {
            examples.push((shrunk(&Image::open(runs.join(example))?)?, example));
            queries.push((shrunk(&Image::open(runs.join(query))?)?, example));
        }
        Ok([Memory::new(examples), Memory::new(queries)])
    };
    list_folder(&runs)?.iter().filter(|folder| folder.is_dir()).map(|folder| run(folder)).collect()
}
