/// When a source's frames come, from which follows how long a silence is too long.
#[derive(Default)]
pub(super) struct Pace {
    /// When the latest usable frame came; before there is one, when the wait began.
    heard_at: Option<f64>,
    started: bool,
    /// The latest times between two frames, the newest first. Of three, one outage cannot pass for the usual.
    gaps: Vec<f64>,
}

impl Pace {
    /// Counts a frame, and gives the seconds since the last.
    pub(super) fn note(&mut self, seconds: f64) -> f64 {
        let last = self.heard_at.replace(seconds).filter(|_| self.started);
        self.started = true;
        let Some(gap) = last.map(|last| (seconds - last).max(0.0)) else { return 0.0 };
        self.gaps.truncate(2);
        self.gaps.insert(0, gap);
        gap
    }

    pub(super) fn silence(&mut self, seconds: f64) -> f64 {
        seconds - *self.heard_at.get_or_insert(seconds)
    }

    pub(super) fn usual_gap(&self) -> Option<f64> {
        let mut gaps = self.gaps.clone();
        gaps.sort_by(f64::total_cmp);
        gaps.get(gaps.len().checked_sub(1)? / 2).copied()
    }
}
