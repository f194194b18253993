use std::fs;
use std::path::Path;
use std::process::Command;

use fewshot_core::{Folder, embed_all};
use pseudo_metric::{Ranker, Table, Tables, metric};

use crate::folders::{Level, save_frames};

/// A classifier with one sigmoid's logit, and translators whose checkpoints hold a gain.
const MODELS: &str = r#"
import torch
CLASSES = ["dark", "bright"]

def classifier():
    return lambda images: (images.mean((1, 2, 3))[:, None] - 0.5) * 20

def translator(checkpoint):
    network = torch.nn.Sequential(torch.nn.Conv2d(1, 1, 1, bias=False), torch.nn.Dropout(0.9))
    network.load_state_dict(torch.load(checkpoint))
    return network

for gain in (2, 4):
    torch.save({"0.weight": torch.full((1, 1, 1, 1), float(gain))}, f"gain{gain}.pt")
"#;

#[test]
#[ignore = "needs a `python` with PyTorch and Pillow"]
fn slow_pytorch_checkpoints_get_a_ranking_with_rivals() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    save_frames(&path("target"), 1, |n| format!("clip {}/=f{n}.png", n / 20));
    fs::write(path("models.py"), MODELS).unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/export.py");
    let arguments = "--models models.py --target target --out out --grey gain2.pt gain4.pt".split(' ');
    assert!(Command::new("python").arg(script).args(arguments).current_dir(&folder).status().unwrap().success());

    let features = |images: &str| {
        let frames = Folder::unlabelled([path(images)]).unwrap();
        Table::of_folder(path(images), &frames, embed_all(&Level::new(), &frames, &Default::default()).unwrap())
    };
    features("target").save(path("target.npy")).unwrap();
    fs::create_dir(path("features")).unwrap();
    for name in ["gain2", "gain4"] {
        features(&format!("out/translated/{name}")).save(path(&format!("features/{name}.npy"))).unwrap();
    }
    let tables =
        Tables::open(path("target.npy"), path("out/predictions")).unwrap().candidate_features(path("features"));
    let rivals = metric::all(Some((&tables.features() * 4.0).view())).unwrap();
    let mut ranker = Ranker::params().other_metrics(rivals).fit(tables.features()).unwrap();
    tables.add_to(&mut ranker).unwrap();
    let best = ranker.rank().unwrap().ranking.remove(0);
    assert_eq!(tables.target().classes(), ["dark", "bright"]);
    assert_eq!((&*best.name, best.score), ("gain4", 1.0));
    assert!(best.scores["fid"] < 1e-9);
}

/// A generator with instance norms that keep running statistics, as those of StarGAN and Fixed-Point GAN do.
const GENERATOR: &str = r#"
import torch

class Generator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        norm = torch.nn.InstanceNorm2d(4, affine=True, track_running_stats=True)
        self.main = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3, padding=1), norm, torch.nn.Conv2d(4, 1, 1))

    def forward(self, x, c):
        return self.main(torch.cat([x, c[:, :, None, None].expand(-1, -1, *x.shape[2:])], 1))
"#;

/// Saves what the generator gives in training mode, as its authors run it, for the first frame.
const FIXED_POINT: &str = r#"
import torch
from fixed_point_gan import Translator
from model import Generator
CLASSES = ["dark", "bright"]

def classifier():
    return lambda images: images.mean((1, 2, 3))[:, None]

def translator(checkpoint):
    return Translator(Generator(), checkpoint, label=[1, 0])

torch.manual_seed(0)
generator, x = Generator(), torch.full((1, 1, 4, 4), 40 / 255 * 2 - 1)
torch.save(generator.state_dict(), "G.ckpt")
levels = (torch.tanh(x + generator(x, torch.tensor([[1.0, 0.0]]))) + 1) / 2
open("expected", "wb").write(bytes((levels * 255).round().byte().flatten().tolist()))
"#;

#[test]
#[ignore = "needs a `python` with PyTorch and Pillow"]
fn slow_a_fixed_point_gan_gives_the_images_that_it_gave_in_training() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    save_frames(&path("target"), 4, |n| format!("{n}.png"));
    fs::create_dir(path("code")).unwrap();
    fs::write(path("code/model.py"), GENERATOR).unwrap();
    fs::write(path("code/models.py"), FIXED_POINT).unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/export.py");
    let arguments = "--models code/models.py --target target --out out --grey G.ckpt".split(' ');
    assert!(Command::new("python").arg(script).args(arguments).current_dir(&folder).status().unwrap().success());
    let translated = fewshot_core::Image::open(path("out/translated/G/0.png")).unwrap();
    assert_eq!(*translated.pixels(), fewshot_core::augment::Pixels::U8(fs::read(path("expected")).unwrap()));
}
