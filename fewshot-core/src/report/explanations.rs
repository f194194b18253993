//! The parts of a model's report that show images.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ndarray::Axis;

use super::{Page, Picture, file_name};
use crate::stats::evenly;
use crate::{Dataset, Evaluation, Model, Progress, Result};

const MOST_CONFUSIONS: usize = 6;
const MISTAKES_EACH: usize = 3;
const TYPICAL_EACH: usize = 2;
/// Few, because a heat map takes dozens of passes through the model.
const MOST_EXPLAINED: usize = 5;
const MOST_EXPLAINED_MISTAKES: usize = 2;
const NEIGHBOURS: usize = 5;

/// Everything that a report on one model draws from.
pub(super) struct Subject<'a> {
    pub(super) model: &'a Model,
    pub(super) test: &'a dyn Dataset,
    pub(super) evaluation: &'a Evaluation,
    pub(super) progress: &'a Progress,
}

/// The commonest confusions, beside typical images of both classes.
pub(super) fn mistakes(page: Page, subject: &Subject) -> Result<Page> {
    let confusions = confusions(subject);
    let total: usize = confusions.iter().map(Vec::len).sum();
    let mut page = page.heading("Misclassified images").text(&match total {
        0 => "There are none.".into(),
        _ => format!(
            "{total} of {}. The commonest confusions follow, each with its most confident mistakes.",
            subject.test.len()
        ),
    });
    for images in confusions.iter().take(MOST_CONFUSIONS) {
        let (truth, answer) = (subject.evaluation.truth[images[0]], subject.evaluation.predictions[images[0]].label);
        let shown = images.iter().take(MISTAKES_EACH).map(|&index| subject.picture(index)).collect::<Result<_>>()?;
        let title = format!("{} taken for {}: {}", subject.class(truth), subject.class(answer), images.len());
        let mut groups = vec![("Misclassified".to_owned(), shown)];
        for label in [truth, answer].into_iter().filter(|&label| subject.evaluation.classes[label].known) {
            groups.push((format!("Typical {}", subject.class(label)), subject.typical(label)?));
        }
        page = page.subheading(&title).picture_groups(groups);
    }
    Ok(page)
}

/// Heat maps and nearest support images, for right answers in several classes and for the commonest mistakes.
pub(super) fn reasons(page: Page, subject: &Subject) -> Result<Page> {
    let Subject { model, test, evaluation, progress } = *subject;
    let wrong: Vec<usize> = confusions(subject).iter().take(MOST_EXPLAINED_MISTAKES).map(|images| images[0]).collect();
    let right = (0..test.len()).filter(|&index| evaluation.predictions[index].label == evaluation.truth[index]);
    let right: Vec<usize> =
        BTreeMap::from_iter(right.map(|index| (evaluation.truth[index], index))).into_values().collect();
    let explained: Vec<usize> = [evenly(right, MOST_EXPLAINED - wrong.len()), wrong].concat();

    let mut page = page.heading("Why this answer").text(
        "A region glows when smoothing it away weakens the answer. The support images are the training images whose \
         features are nearest.",
    );
    for (done, &index) in explained.iter().enumerate() {
        let frame = test.image(index)?;
        let heat = Picture::with_heat(&model.prepare(&frame)?, model.heat_map(&frame)?.view(), "evidence")?;
        let neighbours = model.nearest(&frame, NEIGHBOURS)?.into_iter().map(|neighbour| {
            let (class, name) = (subject.class(neighbour.example.label), file_name(&neighbour.example.id));
            Picture::new(&neighbour.example.thumbnail, format!("{class}\n{name}\ndistance {:.2}", neighbour.distance))
        });
        let (truth, answer) = (subject.class(evaluation.truth[index]), &evaluation.predictions[index].class);
        let title =
            if truth == answer { format!("Right: {answer}") } else { format!("Wrong: {truth} taken for {answer}") };
        page = page.subheading(&title).picture_groups([
            ("Test image", vec![subject.picture(index)?, heat]),
            ("Nearest support images", neighbours.collect::<Result<_>>()?),
        ]);
        progress.report("explaining", done + 1, explained.len())?;
    }
    Ok(page)
}

/// The images of each pair of a true class and a wrong answer: the commonest pair first, and the most confident image.
fn confusions(&Subject { evaluation, .. }: &Subject) -> Vec<Vec<usize>> {
    let mut pairs = BTreeMap::<_, Vec<usize>>::new();
    for (index, (&truth, answer)) in evaluation.truth.iter().zip(&evaluation.predictions).enumerate() {
        if answer.label != truth {
            pairs.entry((truth, answer.label)).or_default().push(index);
        }
    }
    let confidence = |index: &usize| evaluation.predictions[*index].confidence;
    let mut confusions: Vec<_> = pairs.into_values().collect();
    confusions.iter_mut().for_each(|images| images.sort_by(|a, b| confidence(b).total_cmp(&confidence(a))));
    confusions.sort_by_key(|images| Reverse(images.len()));
    confusions
}

impl Subject<'_> {
    fn class(&self, label: usize) -> &str {
        &self.evaluation.classes[label].class
    }

    /// A test image as the model sees it, with its name and the model's confidence.
    fn picture(&self, index: usize) -> Result<Picture> {
        let (id, answer) = (self.test.id(index), &self.evaluation.predictions[index]);
        let verdict = if answer.unknown { "\ncalled unknown" } else { "" };
        let caption = format!("{}\nconfidence {:.2}{verdict}", file_name(&id), answer.confidence);
        Picture::large(&self.model.prepare(&self.test.image(index)?)?, caption)
    }

    /// The training images of a class that lie nearest its mean.
    fn typical(&self, label: usize) -> Result<Vec<Picture>> {
        let examples = self.model.examples();
        let members: Vec<usize> = (0..examples.len()).filter(|&index| examples[index].label == label).collect();
        let features = self.model.support().features().select(Axis(0), &members);
        let mean = features.sum_axis(Axis(0)) / members.len() as f32;
        let mut ranked: Vec<_> = (features - mean).pow2().sum_axis(Axis(1)).into_iter().zip(members).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let nearest = ranked.iter().take(TYPICAL_EACH).map(|&(_, index)| &examples[index]);
        nearest.map(|example| Picture::new(&example.thumbnail, file_name(&example.id))).collect()
    }
}
