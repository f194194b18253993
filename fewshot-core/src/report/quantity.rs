//! The report on a gauge and a test set.

use super::{Chart, Mark, Page, Picture, timeline};
use crate::data::one_each;
use crate::evaluate::significant;
use crate::stats::evenly;
use crate::{Dataset, Gauge, GaugeEvaluation, Result, Transform, distance};

const MOST_POINTS: usize = 2000;
const WORST_SHOWN: usize = 6;

impl Page {
    /// Adds a gauge's figures, its readings against the truth, any clips with their timeline, and the worst images. Fails
    /// if the evaluation is of another set, or an image cannot be read.
    pub fn quantity(self, gauge: &Gauge, test: &dyn Dataset, evaluation: &GaugeEvaluation) -> Result<Self> {
        let GaugeEvaluation { truth, measurements: found, .. } = evaluation;
        one_each("measurements", found.len(), test.len())?;
        let (name, (low, high), half) = (gauge.quantity(), gauge.range(), gauge.cross_validation().half_width);
        let number = |value: f64| significant(value, half);
        let about = format!(
            "{name} from {} to {}, learnt from {} images and tested on {}. Intervals reach {} to each side. Model: {}.",
            number(low),
            number(high),
            gauge.examples().len(),
            test.len(),
            number(half),
            gauge.description()
        );
        let page = self.text(&about).figures(evaluation.figures().map(|[name, value]| (name, value)));

        let readings = |chart: Chart, places: &[(usize, f64)]| {
            [(Mark::Dots, "reading", false), (Mark::Squares, "unknown", true)].into_iter().fold(
                chart,
                |chart, (mark, name, unknown)| {
                    let shown = places.iter().filter(|&&(n, _)| found[n].unknown == unknown);
                    chart.series(mark, name, shown.map(|&(n, x)| (x, found[n].value)))
                },
            )
        };
        let ends = truth.iter().fold([low, high], |[low, high], &value| [low.min(value), high.max(value)]);
        let diagonal = |offset: f64| ends.map(|value| (value, value + offset));
        let against_truth = Chart::new("Readings against the truth", &format!("true {name}"), "reading")
            .series(Mark::Line, "", diagonal(0.0))
            .series(Mark::Dashed, "", diagonal(-half))
            .series(Mark::Dashed, "", diagonal(half))
            .key(Mark::Dashed, "90% interval");
        let places = Vec::from_iter(evenly(0..truth.len(), MOST_POINTS).into_iter().map(|n| (n, truth[n])));
        let page = page.heading("Readings").chart(&readings(against_truth, &places));

        let times = timeline::times(test);
        let in_time = Chart::new("Timeline", "seconds", name);
        let in_time = in_time.series(Mark::Dots, "truth", times.iter().map(|&(n, seconds)| (seconds, truth[n])));
        let page = timeline::clips(page, evaluation.clip_table(), &readings(in_time, &times));

        let errors = found.iter().zip(truth).map(|(found, truth)| -(found.value - truth).abs() as f32);
        let picture = |n: usize| {
            let id = test.id(n);
            let caption = format!("{}\n{} read as {}", super::file_name(&id), number(truth[n]), number(found[n].value));
            Picture::new(&gauge.intake().apply(&test.image(n)?, 0)?, caption)
        };
        let worst = distance::smallest(errors, WORST_SHOWN).into_iter().map(picture).collect::<Result<Vec<_>>>()?;
        Ok(page.heading("Largest errors").pictures(worst))
    }
}
