use std::path::PathBuf;

use anyhow::{Result, ensure};
use fewshot_core::report::Page;
use fewshot_core::{Dataset, Recordings};
use fewshot_examples::{device, load_any, note, outln, progress_bar};
use fewshot_nn::Weights;
use fewshot_proto::Learner;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// Videos, images, and folders of them at any depth
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// A new or empty folder, which gets a subfolder for each group and a contact sheet
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The number of frames to choose
    #[arg(long, value_name = "N", default_value_t = 20)]
    count: usize,
    /// Choose the frames that would teach this model most
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    /// A folder or file of pretrained weights, in place of Hugging Face
    #[arg(long, value_name = "DIR", conflicts_with = "model")]
    weights: Option<PathBuf>,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let is_free = !args.out.exists() || args.out.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{} is not an empty folder: new groups would mix with what it holds", args.out.display());
    let (model, params) = (args.model.as_deref().map(load_any).transpose()?, Recordings::params().throughout());
    let params = model.iter().fold(params.window(0.0), |params, model| params.suiting(model.intake()));
    let frames = params.unlabelled(&args.sources)?;
    let suggestions = match model {
        Some(model) => model.suggest(&frames, args.count, &progress_bar())?,
        None => {
            let learner = Learner::default().weights(args.weights.map_or(Weights::Hub, Weights::Path));
            learner.device(device()?).progress(progress_bar()).suggest(&frames, args.count)?
        }
    };
    let files = suggestions.iter().map(|each| frames.save(each, &args.out)).collect::<Result<Vec<_>, _>>()?;
    let sheet = args.out.join("contact-sheet.html");
    Page::new("Frames to label").suggestions(&frames, &suggestions)?.save(&sheet)?;
    for (suggestion, file) in suggestions.iter().zip(files) {
        if json {
            let (frame, seconds) = frames.moment(suggestion.index).map(|at| (at.frame, at.seconds)).unzip();
            let (path, file) = (frames.path(suggestion.index).to_string_lossy(), file.to_string_lossy());
            let (group, share) = (suggestion.folder(), suggestion.share);
            outln!(
                "{}",
                json!({"path": path, "frame": frame, "seconds": seconds, "group": group, "share": share, "file": file})
            )?;
        } else {
            outln!("{}\t{}", file.display(), frames.id(suggestion.index))?;
        }
    }
    note(format!("See {}, and rename each group's folder after its state.", sheet.display()));
    Ok(())
}
