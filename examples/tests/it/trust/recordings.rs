//! The figures of `docs/recordings.md`, from the real flames' own tables and from seeded draws of their clips.

use std::fmt::Write;

use fewshot_core::augment::{Affine, Intake, Lookback, TimeWindow};
use fewshot_core::*;
use fewshot_proto::Learner;

use super::flames::{COOL_STABLE, COOL_UNSTABLE, footage};
use super::{data, paint, random};

pub(super) fn shuffled(clips: &[u8], seed: u64) -> Vec<u8> {
    let mut clips = clips.to_vec();
    clips.sort_by_key(|&clip| mix_seed(seed, clip.into()));
    clips
}

/// Some clips, with a column of `clips.csv`.
pub(super) fn table(clips: &[u8], params: RecordingsParams) -> Recordings {
    let (all, folder) = (std::fs::read_to_string(data("flames/clips.csv")).unwrap(), tempfile::tempdir().unwrap());
    let mut text = format!("{}\n", all.lines().next().unwrap());
    for line in all.lines().filter(|line| clips.iter().any(|clip| line.starts_with(&format!("clips/{clip:02}")))) {
        writeln!(text, "{}/{line}", data("flames").display()).unwrap();
    }
    std::fs::write(folder.path().join("table.csv"), text).unwrap();
    params.open(folder.path().join("table.csv")).unwrap()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
#[ignore = "needs the flames"]
fn the_default_learner_takes_the_mean_and_holds_after_the_drift() {
    let model = Learner::default().fit(&Recordings::open(data("flames/stability-train.csv")).unwrap()).unwrap();
    assert_eq!(model.intake().time_window().map(|window| window.blend), Some(augment::Blend::Mean));
    for (table, least) in [("test", 0.99), ("hot", 0.94)] {
        let test = Recordings::params()
            .suiting(model.intake())
            .frames(44)
            .open(data(&format!("flames/stability-{table}.csv")));
        let accuracy = Evaluation::new(&model, &test.unwrap(), &Progress::default()).unwrap().balanced_accuracy;
        assert!(accuracy >= least, "{table}: {accuracy}");
    }
}

#[test]
#[ignore = "slow"]
fn slow_stability_after_the_drift_over_ten_draws() {
    let hot = Recordings::params().frames(66).open(data("flames/stability-hot.csv")).unwrap();
    let draw = |seed| {
        let clips = [&shuffled(&COOL_STABLE, seed)[..4], &shuffled(&COOL_UNSTABLE, seed)[..3]].concat();
        let model = Learner::default().fit(&table(&clips, Recordings::params().column("state"))).unwrap();
        let (accuracy, shares) =
            (Evaluation::new(&model, &hot, &Progress::default()).unwrap(), super::shares(&model, &hot));
        println!("{:.3} {shares:.3?} {}", accuracy.balanced_accuracy, model.description());
        (accuracy.balanced_accuracy, shares.wrong)
    };
    let (accuracy, wrong): (Vec<_>, Vec<_>) = (0..10).map(draw).unzip();
    let accuracy = mean(&accuracy);
    println!("mean {accuracy:.3}, wrong and not unknown {:.3}", mean(&wrong));
    assert!(mean(&wrong) < 0.05);
    assert!(accuracy > 0.93);
}

#[test]
#[ignore = "slow"]
fn slow_fuel_over_ten_draws() {
    let cool = [&COOL_STABLE[..], &COOL_UNSTABLE, &[6, 18, 20, 24]].concat();
    let params = || Recordings::params().column("fuel_ml_min").quantity(true);
    let draw = |seed| {
        let clips = shuffled(&cool, seed);
        let gauge = Learner::default().fit_quantity(&table(&clips[..11], params())).unwrap();
        let test = table(&clips[11..], params().suiting(gauge.intake()).frames(80));
        let found = GaugeEvaluation::new(&gauge, &test, &Progress::default()).unwrap();
        println!("{:?} {}", found.figures(), gauge.description());
        (found.r2.unwrap(), found.coverage)
    };
    let (r2, coverage): (Vec<_>, Vec<_>) = (0..10).map(draw).unzip();
    println!("R² {:.3}, coverage {:.3}", mean(&r2), mean(&coverage));
    assert!(mean(&r2) > 0.8 && (0.85..=0.97).contains(&mean(&coverage)));
}

#[test]
#[ignore = "needs weights"]
fn a_fill_level_is_read_between_those_that_were_learnt() {
    let bottle = |level: f64, seed: u64| {
        let (left, gain) = (40.0 + 6.0 * random(seed, 0), 0.95 + 0.1 * random(seed, 1));
        let shade = |x: usize, y: usize, _| match ((left..left + 44.0).contains(&(x as f32)), 114.0 - y as f64) {
            (true, height) if (0.0..level).contains(&height) => 0.25,
            (true, height) if (0.0..100.0).contains(&height) => 0.6,
            _ => 0.8,
        } * gain + 0.03 * random(seed, (2 + y * 128 + x) as u64);
        (paint(128, 128, 1, shade), level)
    };
    let set = |levels: &[f64], first| {
        Memory::measured((0..8 * levels.len()).map(|n| bottle(levels[n / 8], first + n as u64)))
    };
    let gauge = Learner::default().fit_quantity(&set(&[20.0, 40.0, 60.0, 80.0], 0)).unwrap();
    let between = GaugeEvaluation::new(&gauge, &set(&[30.0, 50.0, 70.0], 100), &Progress::default()).unwrap();
    println!("{:?} {:?} {}", between.figures(), gauge.cross_validation(), gauge.description());
    assert!(between.mean_absolute_error < 2.5 && between.coverage > 0.85 && between.unknown_share < 0.1);
    let outside = GaugeEvaluation::new(&gauge, &set(&[0.0, 100.0], 200), &Progress::default()).unwrap();
    assert!(outside.unknown_share > 0.9, "{:.1?}", outside.measurements);
}

/// Frames of some clips around a random position, each clip once still and once swaying by 6 px of 720.
fn swayed(clips: &[u8], seed: u64) -> Memory {
    let (mut frames, mut groups) = (Vec::new(), Vec::new());
    for &clip in clips {
        let footage = footage(clip, 1);
        for (state, reach) in [("steady", 0.0), ("swaying", 6.0 / 720.0)] {
            let [x, y, phase, pace] = [0, 1, 2, 3].map(|n| random(seed + frames.len() as u64, n));
            let window = TimeWindow { seconds: TimeWindow::SECONDS, blend: augment::Blend::Motion };
            let mut lookback = Lookback::new(window, Intake::default().reduce_to(224).least_side());
            for (n, (frame, seconds)) in footage.iter().take(150).enumerate() {
                let sway = reach * (std::f32::consts::TAU * (phase + (1.0 + 2.0 * pace) * *seconds as f32)).sin();
                let moved = Affine::default().shift(0.04 * (x - 0.5) + sway, 0.04 * (y - 0.5)).apply(frame, 0).unwrap();
                let moved = lookback.follow(moved, *seconds).unwrap();
                if n % 15 == 14 {
                    frames.push((moved, state));
                    groups.push(usize::from(clip));
                }
            }
        }
    }
    Memory::new(frames).with_groups(groups).unwrap()
}

#[test]
#[ignore = "slow"]
fn slow_states_that_differ_only_in_motion() {
    for seed in 0..3 {
        let clips = shuffled(&COOL_STABLE, seed);
        let model = Learner::default().fit(&swayed(&clips[..4], seed)).unwrap();
        let found = Evaluation::new(&model, &swayed(&clips[4..], 1000 + seed), &Progress::default()).unwrap();
        println!("{:.3} {}", found.balanced_accuracy, model.description());
        assert!(found.balanced_accuracy >= 0.98);
    }
}

/// Frames of one recording, six a second.
struct Recording(Memory);

impl Dataset for Recording {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn image(&self, index: usize) -> Result<Image> {
        self.0.image(index)
    }

    fn moment(&self, index: usize) -> Option<Moment> {
        Some(Moment { recording: String::new(), frame: 5 * index as u64, seconds: index as f64 / 6.0 })
    }
}

#[test]
#[ignore = "slow"]
fn slow_suggested_frames_include_a_rare_state_and_teach_more() {
    let cool = [&COOL_STABLE[..], &COOL_UNSTABLE].concat();
    let all = std::collections::HashMap::<_, _>::from_iter(cool.iter().map(|&clip| (clip, footage(clip, 5))));
    let (mut included, mut errors) = ([0; 2], [0.0; 2]);
    for seed in 0..20 {
        // Six settings of the burner, the third of which fills 2% of the time.
        let parts = shuffled(&cool, 100 + seed).into_iter().zip([50, 50, 4, 50, 30, 16]).zip(0_u8..);
        let frames = parts.flat_map(|((clip, length), state)| {
            all[&clip][..length].iter().map(move |at| (at.0.clone(), state.to_string()))
        });
        let recording = Recording(Memory::new(frames));
        let suggested =
            Learner::default().suggest(&recording, 20).unwrap().into_iter().map(|each| each.index).collect();
        let mut drawn = Vec::from_iter(0..recording.len());
        drawn.sort_by_key(|&index| mix_seed(seed, index as u64));
        for (way, chosen) in [suggested, drawn[..20].to_vec()].into_iter().enumerate() {
            let state = |index| recording.0.label(index).unwrap();
            included[way] += usize::from(chosen.iter().any(|&index| state(index) == 2));
            let train =
                Memory::new(chosen.iter().map(|&index| (recording.image(index).unwrap(), state(index).to_string())));
            let model = Learner::fast().fit(&train).unwrap();
            errors[way] +=
                (1.0 - Evaluation::new(&model, &recording.0, &Progress::default()).unwrap().balanced_accuracy) / 20.0;
        }
    }
    println!("of 20, suggested and random: {included:?} with the rare state; balanced errors {errors:.3?}");
    assert!(included[0] >= 19 && errors[0] <= errors[1] / 2.0);
}
