//! The parts of a report that follow recordings: a row for each clip, and the answers in time.

use std::collections::HashMap;

use super::{Chart, Mark, Page};
use crate::stats::evenly;
use crate::{Dataset, Evaluation, Moment};

const MOST_POINTS: usize = 3000;
const MOST_ROWS: usize = 200;

/// Some of a set's frames, each with its time when the recordings are laid end to end.
pub(super) fn times(test: &dyn Dataset) -> Vec<(usize, f64)> {
    let moments = Vec::from_iter((0..test.len()).filter_map(|index| Some((index, test.moment(index)?))));
    let (mut order, mut lengths) = (Vec::new(), HashMap::new());
    for (_, Moment { recording, seconds, .. }) in &moments {
        order.extend((!lengths.contains_key(recording)).then_some(recording));
        let length = lengths.entry(recording).or_insert(0.0);
        *length = seconds.max(*length);
    }
    let start = |end: &mut f64, recording| Some((recording, std::mem::replace(end, *end + lengths[recording])));
    let starts: HashMap<_, _> = order.into_iter().scan(0.0, start).collect();
    let shown = evenly(0..moments.len(), MOST_POINTS).into_iter().map(|position| &moments[position]);
    shown.map(|(index, moment)| (*index, starts[&moment.recording] + moment.seconds)).collect()
}

/// Adds a table of clips, whose first row is its header, and their timeline; or nothing, if there are no clips.
pub(super) fn clips<const COLUMNS: usize>(page: Page, mut rows: Vec<[String; COLUMNS]>, timeline: &Chart) -> Page {
    let header = rows.remove(0);
    if rows.is_empty() {
        return page;
    }
    let text = format!(
        "{} clips, of which up to {MOST_ROWS} are listed. The timeline lays their recordings end to end.",
        rows.len()
    );
    page.heading("Clips").text(&text).chart(timeline).table(header, rows.into_iter().take(MOST_ROWS))
}

/// The probability of each frame's true class, coloured by the answer.
pub(super) fn of_classes(test: &dyn Dataset, evaluation: &Evaluation) -> Chart {
    let (times, answers) = (times(test), &evaluation.predictions);
    let chart = Chart::new("Timeline, coloured by the answer", "seconds", "probability of the true class");
    let names = evaluation.classes.iter().map(|class| Some(&*class.class)).chain([None]);
    names.fold(chart, |chart, name| {
        let shown = times.iter().filter(|&&(n, _)| (!answers[n].unknown).then_some(&*answers[n].class) == name);
        let probability = |n: usize| answers[n].probabilities.get(evaluation.truth[n]).copied().unwrap_or(0.0);
        let mark = if name.is_some() { Mark::Dots } else { Mark::Squares };
        chart.series(mark, name.unwrap_or("unknown"), shown.map(|&(n, seconds)| (seconds, probability(n).into())))
    })
}
