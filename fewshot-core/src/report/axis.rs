/// Maps values to pixels, with round numbers for ticks.
pub(super) struct Axis {
    low: f64,
    high: f64,
    step: f64,
    pixels: (f64, f64),
}

impl Axis {
    /// An axis that spans these values, with a margin, between two pixel positions.
    pub(super) fn new(values: impl Iterator<Item = f64> + Clone, pixels: (f64, f64)) -> Self {
        let low = values.clone().reduce(f64::min).unwrap_or(0.0);
        let high = values.clone().reduce(f64::max).unwrap_or(1.0);
        let constant = high - low <= 1e-9 * high.abs().max(1e-20);
        let margin = if constant { high.abs().max(1.0) / 10.0 } else { (high - low) / 25.0 };
        let (low, high) = (low - margin, high + margin);

        let rough = (high - low) / 7.0;
        let power = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0) * power;
        // There is no epoch 1.5.
        let whole = !constant && high - low > 2.0 && values.into_iter().all(|value| value.fract() == 0.0);
        Self { low, high, step: if whole { step.max(1.0) } else { step }, pixels }
    }

    pub(super) fn pixel(&self, value: f64) -> f64 {
        super::svg::round(self.pixels.0 + (value - self.low) / (self.high - self.low) * (self.pixels.1 - self.pixels.0))
    }

    /// The position and text of each tick.
    pub(super) fn ticks(&self) -> Vec<(f64, String)> {
        let digits = |value: f64| (value.log10() + 1e-9).floor();
        let largest = digits(self.low.abs().max(self.high.abs()));
        let text = |value: f64| match largest {
            -4.0..6.0 => format!("{value:.*}", -digits(self.step).min(0.0) as usize),
            _ => format!("{value:.*e}", (largest - digits(self.step)) as usize),
        };
        let counts = (self.low / self.step).ceil() as i64..=(self.high / self.step).floor() as i64;
        counts.map(|count| count as f64 * self.step).map(|value| (self.pixel(value), text(value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Axis;

    fn texts(values: &[f64]) -> Vec<String> {
        Axis::new(values.iter().copied(), (0.0, 100.0)).ticks().into_iter().map(|tick| tick.1).collect()
    }

    #[test]
    fn ticks_are_round_numbers() {
        assert_eq!(texts(&[0.02, 1.0]), ["0.0", "0.2", "0.4", "0.6", "0.8", "1.0"]);
        assert_eq!(texts(&[1.0, 3.0]), ["1", "2", "3"]);
        assert_eq!(texts(&[1e-7, 2e-7]), ["1.0e-7", "1.2e-7", "1.4e-7", "1.6e-7", "1.8e-7", "2.0e-7"]);
    }

    proptest! {
        #[test]
        fn any_values_get_a_few_distinct_ticks(values in prop::collection::vec(any::<f32>().prop_map(f64::from), 0..4)) {
            let mut ticks = texts(&values);
            let count = ticks.len();
            ticks.dedup();
            prop_assert!((2..=8).contains(&count) && ticks.len() == count, "{ticks:?}");
        }
    }
}
