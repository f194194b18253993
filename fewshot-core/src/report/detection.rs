//! The report on a detector and a test set.

use super::{Chart, Mark, Page, Picture, timeline};
use crate::data::one_each;
use crate::stats::evenly;
use crate::{Dataset, Detector, DetectorEvaluation, Result, Transform, distance};

const MOST_POINTS: usize = 1000;
const SHOWN: usize = 4;

impl Page {
    /// Adds a detector's figures, the spread of its scores with the threshold, and maps of the faults that it caught and
    /// missed and of its false alarms. Fails if the evaluation is of another set, or an image cannot be read.
    pub fn detection(self, detector: &Detector, test: &dyn Dataset, evaluation: &DetectorEvaluation) -> Result<Self> {
        let DetectorEvaluation { truth, findings, .. } = evaluation;
        one_each("findings", findings.len(), test.len())?;
        let (learnt, description) = (detector.examples().len(), detector.description());
        let page =
            self.text(&format!("Learnt from {learnt} images and tested on {}. Model: {description}.", test.len()));
        let page = detector.warnings().iter().fold(page, |page, warning| page.warning(warning));
        let mut rows = evaluation.table();
        let page = page
            .figures(evaluation.figures().into_iter().map(|[name, value]| (name, value)))
            .table(rows.remove(0), rows);

        let novelty = |image: usize| findings[image].prediction.novelty.unwrap_or_default();
        let threshold = f64::from(evaluation.threshold);
        let kinds = [(Mark::Dots, "normal", false), (Mark::Squares, "faulty", true)];
        let scores = |chart: Chart, places: &[(usize, f64)]| {
            let end = places.iter().fold(0.0, |end: f64, place| end.max(place.1));
            let chart = kinds.into_iter().fold(chart, |chart, (mark, name, faulty)| {
                let shown = places.iter().filter(|&&(image, _)| truth[image] == faulty);
                chart.series(mark, name, shown.map(|&(image, x)| (x, novelty(image).into())))
            });
            chart.series(Mark::Dashed, "threshold", [(0.0, threshold), (end, threshold)])
        };
        let ranked = [false, true].into_iter().flat_map(|faulty| {
            let mut images = evenly((0..truth.len()).filter(|&image| truth[image] == faulty), MOST_POINTS);
            images.sort_by(|&a, &b| novelty(a).total_cmp(&novelty(b)));
            let count = images.len() as f64;
            images.into_iter().zip(0..).map(move |(image, rank)| (image, 100.0 * (f64::from(rank) + 0.5) / count))
        });
        let spread = Chart::new("Scores", "percentile among the normal or the faulty images", "novelty");
        let mut page = page.heading("Scores").chart(&scores(spread, &Vec::from_iter(ranked)));
        if !evaluation.clip_alarms.is_empty() {
            page = page.chart(&scores(Chart::new("Timeline", "seconds", "novelty"), &timeline::times(test)));
        }

        page = page.heading("Maps").text("Each frame is beside its map, which glows red at the threshold.");
        let sections =
            [("Faults that were missed", true, false), ("False alarms", false, true), ("Faults caught", true, true)];
        for (title, faulty, alarm) in sections {
            let images =
                (0..truth.len()).filter(|&image| truth[image] == faulty && findings[image].is_alarm() == alarm);
            let images = Vec::from_iter(images);
            let ranked = distance::smallest(images.iter().map(|&image| -novelty(image)), images.len());
            let pair = |position: usize| {
                let (image, finding) = (images[position], &findings[images[position]]);
                let frame = test.image(image)?;
                let pictures = vec![
                    Picture::huge(&detector.intake().apply(&frame, 0)?, super::file_name(&test.id(image)))?,
                    Picture::huge(
                        &finding.map.area().apply(&finding.map.draw(&frame)?, 0)?,
                        format!("{:.3}", novelty(image)),
                    )?,
                ];
                Ok(("", pictures))
            };
            if !images.is_empty() {
                let pairs = evenly(ranked, SHOWN).into_iter().map(pair).collect::<Result<Vec<_>>>()?;
                page = page.subheading(&format!("{title}: {}", images.len())).picture_groups(pairs);
            }
        }
        Ok(page)
    }
}
