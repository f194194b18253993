use std::fs;
use std::path::Path;
use std::sync::Arc;

use fewshot_core::augment::Pixels;
use fewshot_core::{Classifier, Embedder, Image, Memory, Model, Prediction, Prototypes, embed_all};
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

/// The best candidate's name and score.
fn first(folders: &Folders) -> (String, f64) {
    let features = embed_all(&Level::new(), folders.images(), &Default::default()).unwrap();
    let mut ranker = Ranker::params().fit(features.view()).unwrap();
    folders.add_to(&mut ranker, None).unwrap();
    let best = ranker.rank().unwrap().ranking.remove(0);
    (best.name, best.score)
}

#[test]
fn the_real_images_say_which_camera_is_the_target() {
    let (root, level) = (tempfile::tempdir().unwrap(), Level::new());
    let target = root.path().join("target");
    save_frames(&target, 1, |n| format!("{n}.png"));
    let open = |name: &str, roles: &[(&str, u8, u8)], file: fn(&str, u8) -> String| {
        let folder = root.path().join(name);
        for &(role, gain, offset) in roles {
            save_frames(&folder.join("epoch"), gain, |n| file(role, (n + offset) % 40));
        }
        Folders::open(&target, folder, &level)
    };
    let (cyclegan, cut) = (|role: &str, n| format!("images/{n}_{role}.png"), |role: &str, n| format!("{role}/{n}.png"));
    // Files are named after camera A's images, so those of B stand under other numbers.
    let from_a = [("real_A", 1, 0), ("fake_B", 4, 0), ("real_B", 4, 3), ("fake_A", 1, 3)];
    let from_b = [("real_B", 1, 3), ("fake_A", 4, 3), ("real_A", 4, 0), ("fake_B", 1, 0)];
    for folders in [open("a", &from_a, cyclegan), open("b", &from_b, cyclegan), open("cut", &from_a[..3], cut)] {
        assert_eq!(first(&folders.unwrap()), ("epoch".into(), 1.0));
    }
    for (outcome, cause) in [
        (open("backwards", &[from_b[0], from_b[2], from_b[3]], cut), "the other way"),
        (open("no inputs", &[from_a[1], from_a[3]], cyclegan), "could both be"),
        (open("alike", &[("real_A", 2, 0), ("real_B", 2, 0), from_a[1], from_a[3]], cyclegan), "neither"),
    ] {
        let message = outcome.err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_model_of_deep_frames_ranks_8_bit_translations_and_the_reverse() {
    let root = tempfile::tempdir().unwrap();
    let (bytes, counts, translated) =
        (root.path().join("bytes"), root.path().join("counts"), root.path().join("translated"));
    save_frames(&bytes, 1, |n| format!("{n}.png"));
    save_frames(&translated.join("good"), 4, |n| format!("{n}.png"));
    let deep = |n: u16| Image::new(4, 4, 1, Pixels::U16(vec![7000 + n % 2 * 400 + n % 7 * 10; 16])).unwrap();
    fs::create_dir(&counts).unwrap();
    (0..40).for_each(|n| fs::write(counts.join(format!("{n}.png")), deep(n).to_png().unwrap()).unwrap());
    let shallow = |n: u16| Image::new(4, 4, 1, Pixels::U8(vec![(10 + n % 2 * 40 + n % 7) as u8 * 4; 16])).unwrap();

    for (frame, target) in [(&deep as &dyn Fn(u16) -> Image, &bytes), (&shallow, &counts)] {
        let train = Memory::new((0..20).map(|n| (frame(n), ["a", "b"][usize::from(n % 2)])));
        let model = Model::params(Arc::new(Level::new()), Prototypes::euclidean()).fit(&train).unwrap();
        let folders = Folders::open(target, &translated, &model).unwrap().intake(model.intake().clone());
        assert_eq!(first(&folders).1, 1.0);
    }
}
