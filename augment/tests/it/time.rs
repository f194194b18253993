//! Time windows, against sums that are worked out plainly here.

use fewshot_augment::{Blend, Image, Intake, Lookback, Pixels, TimeWindow, Transform};
use proptest::prelude::*;

fn intake(blend: Blend) -> Intake {
    Intake::default().over(TimeWindow { seconds: 0.5, blend })
}

/// A ramp, so that the picture has a variance to judge a cut by, raised by a level.
fn ramp(level: u8) -> Image {
    Image::new(16, 4, 1, Pixels::U8((0..64).map(|n| level + n).collect())).unwrap()
}

/// For each frame, the level of its blend and whether it has its past.
fn blends(blend: Blend, frames: impl IntoIterator<Item = (u8, f64)>) -> Vec<(f32, bool)> {
    let intake = intake(blend);
    let mut lookback = Lookback::for_intake(&intake).unwrap();
    let follow = |(level, seconds)| {
        let frame = lookback.follow(ramp(level), seconds).unwrap();
        (255.0 * intake.apply(&frame, 0).unwrap().unit_samples()[0], !intake.lacks_past(&frame))
    };
    frames.into_iter().map(follow).collect()
}

fn at(rate: f64, levels: impl IntoIterator<Item = u8>) -> impl Iterator<Item = (u8, f64)> {
    levels.into_iter().enumerate().map(move |(n, level)| (level, n as f64 / rate))
}

proptest! {
    #[test]
    fn blends_are_those_of_the_last_half_second(levels in prop::collection::vec(100_u8..103, 1..40)) {
        let [means, motions] = [Blend::Mean, Blend::Motion].map(|blend| blends(blend, at(30.0, levels.clone())));
        for n in 0..levels.len() {
            let window = Vec::from_iter(levels[n.saturating_sub(14)..=n].iter().map(|&level| f32::from(level)));
            let mean = window.iter().sum::<f32>() / window.len() as f32;
            let variance = window.iter().map(|level| (level - mean).powi(2)).sum::<f32>() / window.len() as f32;
            prop_assert!((means[n].0 - mean).abs() < 0.51);
            prop_assert!((motions[n].0 - (mean / 2.0 + 4.0 * variance.sqrt())).abs() < 1.3);
            prop_assert_eq!(means[n].1, n >= 8);
        }
    }
}

#[test]
fn a_window_is_a_time_at_any_frame_rate() {
    for rate in [10.0, 30.0, 1000.0] {
        let frames = (0..=rate as usize).map(|n| ((100.0 * n as f64 / rate) as u8, n as f64 / rate));
        let (mean, is_full) = blends(Blend::Mean, frames).pop().unwrap();
        assert!(is_full && (74.0..=81.0).contains(&mean), "{rate}: {mean}");
    }
}

#[test]
fn a_gap_a_cut_or_a_step_back_starts_the_window_afresh() {
    for (level, seconds) in [(101, 1.4), (160, 1.0), (101, 0.2)] {
        let (mean, is_full) = blends(Blend::Mean, at(30.0, [100; 30]).chain([(level, seconds)])).pop().unwrap();
        assert_eq!((mean.round() as u8, is_full), (level, false));
    }
}

#[test]
fn a_blinking_lamp_is_blended_and_a_slow_camera_never_fills_the_window() {
    let blinks = blends(Blend::Mean, at(30.0, (0..90).map(|n| if n / 7 % 2 == 0 { 20 } else { 180 })));
    assert!(blinks[22..].iter().all(|&(mean, is_full)| is_full && (80.0..120.0).contains(&mean)), "{blinks:?}");
    assert!(blends(Blend::Mean, at(2.0, [100; 9])).iter().all(|(_, is_full)| !is_full));
}

#[test]
fn thermal_motion_is_measured_in_the_intensity_window() {
    let flat = |counts| Image::new(4, 4, 1, Pixels::U16(vec![counts; 16])).unwrap();
    let intake = intake(Blend::Motion).window(7000.0..=7200.0);
    let mut lookback = Lookback::for_intake(&intake).unwrap();
    let frames =
        Vec::from_iter((0..4).map(|n| lookback.follow(flat(7090 + 20 * (n % 2)), f64::from(n) / 10.0).unwrap()));
    // Half of a mean of 0.5, and four deviations of 0.05.
    assert!((intake.apply(&frames[3], 0).unwrap().unit_samples()[0] - 0.45).abs() < 1e-4);
    let longer = intake.over(TimeWindow { seconds: 1.0, blend: Blend::Mean });
    assert!(longer.apply(&frames[3], 0).unwrap_err().to_string().contains("read for another"));
}

#[test]
fn a_paced_past_is_the_true_one_when_renewed_and_is_renewed_at_a_cut() {
    let mut exact = Lookback::new(TimeWindow { seconds: 0.5, blend: Blend::Mean }, usize::MAX);
    let (mut paced, mut last, mut renewed) = (exact.clone(), None::<Image>, Vec::new());
    for n in 0..40_u8 {
        let level = n % 2 + if n < 34 { 50 } else { 200 };
        let (frame, seconds) = (Image::new(2, 1, 1, Pixels::U8(vec![level, 0])).unwrap(), f64::from(n) / 32.0);
        let (expected, found) =
            (exact.follow(frame.clone(), seconds).unwrap(), paced.follow_paced(frame, seconds).unwrap());
        if !last.replace(found.clone()).is_some_and(|last| last.shares_past_with(&found)) {
            assert_eq!(found, expected);
            renewed.push(n);
        }
    }
    assert_eq!(renewed, [0, 6, 8, 11, 16, 22, 27, 32, 34, 38]);
}

#[test]
fn a_flash_is_left_out_and_costs_only_its_own_frames() {
    let intake = Intake::default().over(TimeWindow { seconds: 0.5, blend: Blend::Mean });
    let mut lookback = Lookback::for_intake(&intake).unwrap();
    for n in 0..30_u8 {
        let is_flash = (20..22).contains(&n);
        let frame = Image::new(1, 1, 1, Pixels::U8(vec![n % 2 + if is_flash { 200 } else { 50 }])).unwrap();
        let frame = lookback.follow(frame, f64::from(n) / 32.0).unwrap();
        assert_eq!(intake.lacks_past(&frame), n < 8 || is_flash, "{n}");
        assert!(is_flash || intake.apply(&frame, 0).unwrap().unit_samples()[0] < 0.21, "{n}");
    }
}
