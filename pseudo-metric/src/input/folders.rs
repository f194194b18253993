use std::path::{Path, PathBuf};

use fewshot_core::augment::{Depth, Intake};
use fewshot_core::internal::list_folder;
use fewshot_core::{Classifier, Dataset, Embedder, Folder, Progress, Subset, embed_all, fit_intake};
use ndarray::Array2;

use super::depth::ToDepth;
use super::{Table, Target, direction};
use crate::{Candidate, Error, Ranker, Result};
use fewshot_core::Transformed;

/// Candidates as images: a folder of target images, and a folder with a subfolder of translations for each candidate.
///
/// A translation has its image's name, in any subfolder, with any extension and any one suffix, such as `_fake_B`.
/// In the output of CycleGAN, pix2pix or CUT, the `real_A` and `real_B` images show which camera is the target.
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
#[derive(Debug)]
pub struct Folders<'a> {
    images: Folder,
    target: Target,
    /// Each candidate's folder, and the position there of each target image's translation.
    translated: Vec<(PathBuf, Vec<usize>)>,
    classifier: &'a dyn Classifier,
    intake: Intake,
}

impl<'a> Folders<'a> {
    /// Lists the images, and checks that each has a translation from each candidate. Fails if there are no candidates,
    /// or a translation is missing or ambiguous.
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
            has_class_names: true,
        };
        let place = format!("{} (as a subfolder each)", translated.as_ref().display());
        let translated: Vec<_> = list_folder(translated.as_ref())?.into_iter().filter(|path| path.is_dir()).collect();
        if translated.is_empty() {
            return Err(Error::NoCandidates { place });
        }
        let target_ids = target.ids.as_deref().unwrap_or_default();
        let locate = |path: PathBuf| {
            let (what, folder) = (format!("candidate `{}`", name(&path)), Folder::unlabelled([&path])?);
            let rows = direction::translations(&what, (&images, target_ids), (&folder, &ids(&folder, &path)))?;
            Ok((path, rows))
        };
        let translated = translated.into_iter().map(locate).collect::<Result<_>>()?;
        Ok(Self { images, target, translated, classifier, intake: Intake::default() })
    }

    /// The classifier's intake, by which images of another bit depth than its own are converted.
    ///
    /// For a classifier of deeper frames, black and white in an 8-bit image become the ends of this intake's window.
    /// For one of 8-bit frames, deeper target images get a window that is fitted on them.
    pub fn intake(self, intake: Intake) -> Self {
        Self { intake, ..self }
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
    /// With an embedder, candidates also get the features that FID, KID and MMD need. Fails if an image cannot be read
    /// or classified, or the ranker refuses a candidate.
    pub fn add_to(&self, ranker: &mut Ranker, embedder: Option<&dyn Embedder>) -> Result<()> {
        let is_too_deep =
            self.intake.depth() == Some(Depth::Bits(8)) && self.images.image(0)?.depth() != Depth::Bits(8);
        let target = is_too_deep.then(|| fit_intake(&Intake::default(), &self.images)).transpose()?;
        let to_depth = ToDepth { classifier: self.intake.clone(), target };
        for (done, (path, rows)) in self.translated.iter().enumerate() {
            ranker.progress.report("reading candidates", done, self.translated.len())?;
            let folder = Folder::unlabelled([path])?;
            let images = Subset::new(&folder, rows.iter().copied())?;
            ranker.add(self.candidate(&name(path), &Transformed(&images, &to_depth), embedder, &ranker.progress)?)?;
        }
        if !ranker.candidates().any(|candidate| candidate.name() == Candidate::UNTRANSLATED) {
            let images = Transformed(&self.images, &to_depth);
            ranker.add(self.candidate(Candidate::UNTRANSLATED, &images, embedder, &ranker.progress)?)?;
        }
        Ok(ranker.progress.report("reading candidates", self.translated.len(), self.translated.len())?)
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
