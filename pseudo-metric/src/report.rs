//! The sections that a ranking and its study add to an HTML page.

use fewshot_core::report::{Chart, Mark, Page};

use crate::{Comparison, Correlation, Direction, Outcome, Ranked, Ranking, Study, Verdict, check};

impl Ranking {
    /// Adds the verdict, the candidates with their intervals, and the pick's confusion matrix to a page.
    ///
    /// `classes` names the classes; if it is empty, they are numbered.
    pub fn add_to(&self, page: Page, classes: &[String]) -> Page {
        let classes = if classes.is_empty() { check::numbered(self.labels.classes()) } else { classes.to_vec() };
        let pick = self.get(&self.pick).unwrap_or(&self.ranking[0]);
        let page = page.heading("Ranking").figures([
            ("Pick", self.pick.clone()),
            (&format!("Its {}", self.score_heading()), figure(pick.score)),
            ("Candidates", self.ranking.len().to_string()),
            ("Target images", self.labels.labels().len().to_string()),
        ]);
        let page = match self.verdict {
            Verdict::CannotTell(_) => page.warning(&self.summary()),
            _ => page.text(&self.summary()),
        };
        let row = |ranked: &Ranked| {
            let [low, high] = ranked.accuracy.map_or(ranked.interval, |accuracy| accuracy.interval).map(figure);
            let tie = if ranked.ties_with_best { "yes" } else { "" };
            let estimate =
                ranked.accuracy.map(|accuracy| format!("{}: ", figure(accuracy.estimate))).unwrap_or_default();
            [ranked.name.clone(), figure(ranked.score), format!("{estimate}{low} to {high}"), tie.into()]
        };
        let interval = if self.accuracy.is_some() {
            "Balanced accuracy, and its 95% interval"
        } else {
            "95% interval of the score"
        };
        let page = page
            .chart(&self.interval_chart())
            .confusion("The pick's answers against the pseudo labels", &classes, &self.confusion)
            .text(
                "Pseudo labels stand in for the true classes here. A score's interval does not allow for their errors.",
            )
            .table(["Candidate", &self.score_heading(), interval, "Ties with the best"], self.ranking.iter().map(row));
        self.add_other_metrics(page)
    }

    fn interval_chart(&self) -> Chart {
        let places = || self.ranking.iter().zip((1..).map(f64::from));
        let chart = Chart::new("Scores and their 95% intervals", "Rank", &self.score_heading());
        let chart =
            places().fold(chart, |chart, (ranked, x)| chart.series(Mark::Line, "", ranked.interval.map(|y| (x, y))));
        let points = |tied| {
            places().filter(move |(ranked, _)| ranked.ties_with_best == tied).map(|(ranked, x)| (x, ranked.score))
        };
        chart.series(Mark::Dots, "best, or tied with it", points(true)).series(Mark::Dots, "worse", points(false))
    }

    fn add_other_metrics(&self, page: Page) -> Page {
        if self.metrics.len() == 1 {
            return page;
        }
        let arrow = |direction| if direction == Direction::HigherIsBetter { '↑' } else { '↓' };
        let headings = self.metrics.iter().map(|(name, direction)| format!("{name} {}", arrow(*direction)));
        let row = |ranked: &Ranked| -> Vec<String> {
            [ranked.name.clone()]
                .into_iter()
                .chain(self.metrics.iter().map(|(name, _)| figure(ranked.scores[name])))
                .collect()
        };
        page.subheading("Every metric")
            .text("Accuracy, AUC, precision, recall and F1 are against the pseudo labels here, not the true classes.")
            .table(["Candidate".into()].into_iter().chain(headings), self.ranking.iter().map(row))
    }
}

impl Study {
    /// Adds, for each true score, the table of picks and each metric's ranking curve and scatter plot to a page.
    pub fn add_to(&self, page: Page) -> Page {
        self.auc.add_to(self.balanced_accuracy.add_to(page, "true balanced accuracy"), "true AUC")
    }
}

impl Comparison {
    fn add_to(&self, page: Page, truth: &str) -> Page {
        let mut ideal: Vec<f64> = self.truth.values().copied().collect();
        ideal.sort_by(|a, b| b.total_cmp(a));
        let page = page
            .heading(&format!("Against {truth}"))
            .text("Regret is the best candidate's true score minus the pick's. A distance's correlations have their sign turned.")
            .table(Outcome::HEADINGS, self.metrics.iter().map(Outcome::cells));
        self.metrics.iter().fold(page, |page, outcome| {
            let ranks = || (1..).map(f64::from);
            let curve = Chart::new(&format!("Ranked by {}", outcome.metric), "Rank", truth)
                .series(Mark::Dashed, "true order", ranks().zip(ideal.iter().copied()))
                .series(Mark::Line, &outcome.metric, ranks().zip(outcome.points.iter().map(|point| point.1)));
            let Correlation { r_squared, pearson, spearman, kendall } = outcome.correlation;
            let title = format!("R² {r_squared:.2}, r {pearson:.2}, ρ {spearman:.2}, τ {kendall:.2}");
            let scatter =
                Chart::new(&title, &outcome.metric, truth).series(Mark::Dots, "", outcome.points.iter().copied());
            page.subheading(&outcome.metric).chart(&curve).chart(&scatter)
        })
    }
}

/// Distances may be tiny, so small values keep three digits of their own.
fn figure(value: f64) -> String {
    if value == 0.0 || value.abs() >= 0.01 { format!("{value:.3}") } else { format!("{value:.2e}").replace('-', "−") }
}
