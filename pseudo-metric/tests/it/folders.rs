use std::fs;
use std::path::Path;

use fewshot_core::augment::Pixels;
use fewshot_core::{Classifier, Embedder, Image, Prediction, embed_all};
use pseudo_metric::ndarray::Array2;
use pseudo_metric::{Error, Folders, Ranker, metric};

/// Calls a frame bright above mid-grey, and embeds it as its grey level.
pub struct Level(Vec<String>);

impl Level {
    pub fn new() -> Self {
        Self(vec!["dark".into(), "bright".into()])
    }
}

impl Classifier for Level {
    fn classes(&self) -> &[String] {
        &self.0
    }

    fn classify(&self, images: &[Image]) -> fewshot_core::Result<Vec<Prediction>> {
        self.embed(images)?.iter().map(|&level| Prediction::new(&self.0, vec![1.0 - level, level])).collect()
    }
}

impl Embedder for Level {
    fn embed(&self, images: &[Image]) -> fewshot_core::Result<Array2<f32>> {
        Ok(Array2::from_shape_fn((images.len(), 1), |(image, _)| images[image].unit_samples()[0]))
    }
}

/// Saves 40 frames, dark and bright in turn, through a camera with this gain. The source's has 4.
pub fn save_frames(folder: &Path, gain: u8, name: impl Fn(u8) -> String) {
    for n in 0..40 {
        let (path, level) = (folder.join(name(n)), (10 + n % 2 * 40 + n % 7) * gain);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, Image::new(4, 4, 1, Pixels::U8(vec![level; 16])).unwrap().to_png().unwrap()).unwrap();
    }
}

#[test]
fn translations_are_joined_by_name() {
    let (root, level) = (tempfile::tempdir().unwrap(), Level::new());
    let (target, translated) = (root.path().join("target"), root.path().join("translated"));
    // The target lists the frames class by class, and the candidates list them in turn.
    save_frames(&target, 1, |n| format!("{}/f{n}.PNG", level.0[usize::from(n % 2)]));
    save_frames(&translated.join("weak"), 2, |n| format!("f{n}.png"));
    save_frames(&translated.join("good"), 4, |n| format!("images/f{n}_fake_B.png"));
    save_frames(&translated.join("good"), 1, |n| format!("images/f{n}_real_A.png"));

    let folders = Folders::open(&target, &translated, &level).unwrap();
    let features = embed_all(&level, folders.images(), &Default::default()).unwrap();
    let rivals = metric::all(Some((&features * 4.0).view())).unwrap();
    let mut ranker = Ranker::params().other_metrics(rivals).fit(features.view()).unwrap();
    folders.add_to(&mut ranker, Some(&level)).unwrap();
    let ranking = ranker.rank().unwrap();
    let scores: Vec<_> = ranking.ranking.iter().map(|ranked| (&*ranked.name, ranked.score)).collect();
    assert_eq!(scores, [("good", 1.0), ("untranslated", 0.5), ("weak", 0.5)]);
    assert!(ranking.ranking[0].scores["fid"] < 1e-9 && ranking.ranking[2].scores["fid"] > 0.01);
    assert_eq!(folders.target().read_labels(&target).unwrap(), ranking.labels.labels());

    fs::remove_file(translated.join("good/images/f1_fake_B.png")).unwrap();
    let error = Folders::open(&target, &translated, &level).err().unwrap();
    assert!(
        matches!(&error, Error::MissingImage { what, image, .. } if what.contains("good") && image.ends_with("f1.PNG"))
    );
}
