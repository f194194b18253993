use std::path::{Path, PathBuf};

use fewshot_core::{Classifier, Dataset, Embedder, Folder, Progress, Subset, embed_all, list_folder};
use ndarray::Array2;

use super::{Table, Target, names};
use crate::{Candidate, Error, Ranker, Result};

/// Candidates as images: a folder of target images, and a folder with a subfolder of translations for each candidate.
///
/// A translation has its image's name, in any subfolder, with any extension and any one suffix, such as `_fake_B`.
///
/// ```no_run
/// # fn rank(classifier: &dyn fewshot_core::Classifier, embedder: &dyn fewshot_core::Embedder) -> pseudo_metric::Result<()> {
/// use pseudo_metric::{Folders, Ranker};
///
/// let folders = Folders::open("target", "translated", classifier)?;
/// let features = fewshot_core::embed_all(embedder, folders.images(), &Default::default())?;
/// let mut ranker = Ranker::params().fit(features.view())?;
/// folders.add_to(&mut ranker, None)?;
/// println!("{}", ranker.rank()?);
/// # Ok(()) }
/// ```
pub struct Folders<'a> {
    images: Folder,
    target: Target,
    translated: Vec<PathBuf>,
    classifier: &'a dyn Classifier,
}

impl<'a> Folders<'a> {
    /// Lists the images, and checks that each has a translation from each candidate before any is read.
    pub fn open(
        target: impl AsRef<Path>,
        translated: impl AsRef<Path>,
        classifier: &'a dyn Classifier,
    ) -> Result<Self> {
        let images = Folder::unlabelled([&target])?;
        let target = Target {
            images: images.len(),
            ids: Some(ids(&images, target.as_ref())),
            classes: classifier.classes().to_vec(),
        };
        let place = format!("{} (as a subfolder each)", translated.as_ref().display());
        let translated: Vec<_> = list_folder(translated.as_ref())?.into_iter().filter(|path| path.is_dir()).collect();
        if translated.is_empty() {
            return Err(Error::NoCandidates { place });
        }
        let folders = Self { images, target, translated, classifier };
        folders.translated.iter().try_for_each(|path| folders.translations(path).map(drop))?;
        Ok(folders)
    }

    /// The untranslated target images, in the order that the ranker's features must have.
    pub fn images(&self) -> &dyn Dataset {
        &self.images
    }

    /// What labels and extra columns are read with.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Classifies each candidate's images, a few at a time, and adds it to a ranker. So it does the untranslated ones,
    /// unless a subfolder or an earlier candidate has their name.
    ///
    /// With an embedder, candidates also get the features that FID, KID and MMD need.
    pub fn add_to(&self, ranker: &mut Ranker, embedder: Option<&dyn Embedder>) -> Result<()> {
        for (done, path) in self.translated.iter().enumerate() {
            ranker.progress.report("reading candidates", done, self.translated.len())?;
            let (folder, rows) = self.translations(path)?;
            ranker.add(self.candidate(&name(path), &Subset::new(&folder, rows)?, embedder, &ranker.progress)?)?;
        }
        if !ranker.candidates().any(|candidate| candidate.name() == Candidate::UNTRANSLATED) {
            ranker.add(self.candidate(Candidate::UNTRANSLATED, &self.images, embedder, &ranker.progress)?)?;
        }
        Ok(ranker.progress.report("reading candidates", self.translated.len(), self.translated.len())?)
    }

    /// A candidate's images, and the one for each target image.
    fn translations(&self, path: &Path) -> Result<(Folder, Vec<usize>)> {
        let folder = Folder::unlabelled([path])?;
        let targets = self.target.ids.as_deref().unwrap_or_default();
        let rows = names::join(&format!("candidate `{}`", name(path)), targets, &ids(&folder, path))?;
        Ok((folder, rows))
    }

    fn candidate(
        &self,
        name: &str,
        images: &dyn Dataset,
        embedder: Option<&dyn Embedder>,
        progress: &Progress,
    ) -> Result<Candidate> {
        let candidate = Candidate::classify(name, self.classifier, images, progress)?;
        match embedder {
            Some(embedder) => candidate.with_features(embed_all(embedder, images, progress)?),
            None => Ok(candidate),
        }
    }
}

impl Table {
    /// A table with a row for each of a folder's images, whose ids are their paths within `root`.
    pub fn of_folder(root: impl AsRef<Path>, images: &Folder, values: Array2<f32>) -> Self {
        Self { values, ids: Some(ids(images, root.as_ref())), columns: None, first_empty_row: None }
    }
}

/// Each image's id without the folder that was opened.
pub(super) fn ids(images: &Folder, root: &Path) -> Vec<String> {
    let within = |id: String| Path::new(&id).strip_prefix(root).map_or(id.clone(), |path| path.display().to_string());
    (0..images.len()).map(|index| within(images.id(index))).collect()
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
