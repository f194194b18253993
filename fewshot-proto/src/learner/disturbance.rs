//! What every camera does to its frames, and what a model must therefore not take for a change of state.

use fewshot_core::augment::{Affine, Blur, Brightness, Noise, Pipeline};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// The mount creeps or is knocked.
    Movement,
    /// The exposure flickers.
    Gain,
    /// Focus, compression and sensor noise.
    Grain,
}

/// Kinds of disturbance, each with its strength from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Disturbances(Vec<(Kind, f32)>);

impl Disturbances {
    pub(super) fn all() -> Self {
        Self([Kind::Movement, Kind::Gain, Kind::Grain].map(|kind| (kind, 1.0)).to_vec())
    }

    /// As much of each kind as `is_harmless` allows. Where the classes differ in position by a few pixels, or in
    /// level by a little, the full strength would blur them together, while a fifth of it is still worth having.
    pub(super) fn harmless<E>(mut is_harmless: impl FnMut(&Self) -> Result<bool, E>) -> Result<Self, E> {
        if is_harmless(&Self::all())? {
            return Ok(Self::all());
        }
        let mut kept = Vec::new();
        for (kind, _) in Self::all().0 {
            for strength in [1.0, 0.2] {
                if is_harmless(&Self(vec![(kind, strength)]))? {
                    kept.push((kind, strength));
                    break;
                }
            }
        }
        Ok(Self(kept))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Applies them all, by random amounts, to frames whose shorter side is about `side` pixels.
    pub(super) fn transform(&self, side: usize) -> Pipeline {
        self.0.iter().fold(Pipeline::new(), |pipeline, &(kind, strength)| {
            let around = |middle: f32, most: f32| middle - strength * most..=middle + strength * most;
            match kind {
                Kind::Movement => {
                    let turned = Affine::default().rotation(around(0.0, 3.0)).scale(around(1.0, 0.03));
                    pipeline.then(turned.shift(around(0.0, 0.06), around(0.0, 0.06)))
                }
                Kind::Gain => pipeline.then(Brightness::new(around(1.0, 0.12))),
                Kind::Grain => {
                    let blur = Blur::new(0.0..=strength * 0.005 * side as f32);
                    pipeline.then(blur).then(Noise::new(0.0..=strength * 0.008))
                }
            }
        })
    }

    /// Such as `movement, slight gain`.
    pub(super) fn describe(&self) -> String {
        let name = |&(kind, strength): &(Kind, f32)| {
            let name = match kind {
                Kind::Movement => "movement",
                Kind::Gain => "gain",
                Kind::Grain => "blur and noise",
            };
            format!("{}{name}", if strength < 1.0 { "slight " } else { "" })
        };
        if self.is_empty() { "nothing".into() } else { Vec::from_iter(self.0.iter().map(name)).join(", ") }
    }
}
