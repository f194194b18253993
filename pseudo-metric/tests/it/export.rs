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
