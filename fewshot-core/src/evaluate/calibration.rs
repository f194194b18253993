const BINS: usize = 15;

/// How far confidence strays from accuracy, given each answer's confidence and whether it was right.
///
/// It is the mean gap between the two over 15 equally wide bins of confidence, weighted by the answers in each.
pub fn expected_calibration_error(answers: impl IntoIterator<Item = (f32, bool)>) -> f64 {
    let mut gaps = [0.0; BINS];
    let mut count = 0_usize;
    for (confidence, right) in answers {
        let confidence = f64::from(confidence);
        gaps[((confidence * BINS as f64) as usize).min(BINS - 1)] += confidence - f64::from(right);
        count += 1;
    }
    gaps.iter().map(|gap| gap.abs()).sum::<f64>() / count.max(1) as f64
}
