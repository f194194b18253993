//! Recordings of a real burner, in `$FEWSHOT_DATA/flames`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{succeed, watch};

fn flames(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("FEWSHOT_DATA").expect("FEWSHOT_DATA names the data folder")).join("flames").join(name)
}

fn rows(table: &str) -> Vec<Vec<String>> {
    let text = fs::read_to_string(flames(table)).unwrap();
    text.lines().skip(1).map(|line| line.split(',').map(String::from).collect()).collect()
}

fn ffmpeg(folder: &TempDir, clips: &[&str], options: &str) {
    let mut command = Command::new("ffmpeg");
    clips.iter().for_each(|clip| _ = command.arg("-i").arg(flames(clip)));
    assert!(command.args(["-v", "error"]).args(options.split(' ')).current_dir(folder).status().unwrap().success());
}

/// Trains on every thirtieth frame of the clips for training, and checks the events of these stable clips and others.
fn check(stable: &[String]) {
    let folder = tempfile::tempdir().unwrap();
    for (number, row) in rows("stability-train.csv").iter().enumerate() {
        let frames = format!("train/{}/{number}", row[1]);
        fs::create_dir_all(folder.path().join(&frames)).unwrap();
        let exact = "-sws_flags bilinear+accurate_rnd+full_chroma_int";
        ffmpeg(&folder, &[&row[0]], &format!("-vf framestep=30 {exact} {frames}/%d.png"));
    }
    succeed(&folder, "train train --out model --preset fast");
    let events = |video: &Path| {
        let events = watch(&folder, &format!("{video:?}"));
        let brief: Vec<_> = events
            .iter()
            .map(|event| ["event", "class", "seconds"].map(|key| event[key].to_string()).join(" "))
            .collect();
        println!("{}: {brief:?}", video.file_name().unwrap().display());
        events
    };
    for clip in stable {
        assert!(matches!(&events(&flames(clip))[..], [only] if only["class"] == "stable"), "{clip}");
    }
    assert!(events(&flames("clips/18.mp4")).len() <= 3);

    for (first, second, class) in
        [("clips/05.mp4", "clips/30.mp4", "unstable"), ("clips/30.mp4", "clips/05.mp4", "stable")]
    {
        let join = "-filter_complex [0]trim=end=3[a];[1]trim=end=2[b];[a][b]concat -c:v ffv1 -y joined.mkv";
        ffmpeg(&folder, &[first, second], join);
        let [_, change] = &events(Path::new("joined.mkv"))[..] else { panic!("not two events") };
        assert!(change["class"] == class && (3.0..4.0).contains(&change["seconds"].as_f64().unwrap()), "{change}");
    }
}

/// Clip 16 is the stable one with the fewest votes.
#[test]
#[ignore = "needs the data sets in FEWSHOT_DATA, and ffmpeg"]
fn a_stable_clip_is_one_event_a_borderline_one_few_and_a_join_is_prompt() {
    check(&["clips/16.mp4".into()]);
}

#[test]
#[ignore = "needs the data sets in FEWSHOT_DATA, ffmpeg and minutes"]
fn slow_every_stable_cool_clip_is_one_event() {
    let stable = rows("clips.csv").into_iter().filter(|row| row[1] == "stable" && row[2] == "cool");
    check(&stable.map(|row| row[0].clone()).collect::<Vec<_>>());
}
