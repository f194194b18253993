//! Synthetic flames, so that the examples run with no download. Accuracy on them is no evidence of anything.

use std::f32::consts::TAU;

use fewshot_core::augment::Pixels;
use fewshot_core::{Image, Memory, mix_seed};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

const SIDE: usize = 96;

/// The names of the states, in sorted order.
pub const STATES: [&str; 6] = ["lean", "lifted", "rich", "sooty", "steady", "turbulent"];

/// Each state's height, half width and gap above the burner as shares of the frame, then its soot and its flutter.
const SHAPES: [[f32; 5]; 6] = [
    [0.42, 0.11, 0.00, 0.08, 0.015],
    [0.50, 0.14, 0.13, 0.25, 0.030],
    [0.70, 0.15, 0.00, 0.62, 0.020],
    [0.76, 0.18, 0.00, 0.95, 0.030],
    [0.58, 0.13, 0.00, 0.35, 0.012],
    [0.60, 0.15, 0.02, 0.42, 0.075],
];

/// What a flame is seen with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Camera {
    /// 8-bit colour.
    Visible,
    /// 16-bit counts in a sliver of their range, with a plume of hot gas.
    Infrared,
}

impl Camera {
    /// `each` frames of every state, in order of state.
    pub fn dataset(self, each: usize, seed: u64) -> Memory {
        let example = |n: usize| (self.frame(n / each, mix_seed(seed, n as u64)), STATES[n / each]);
        Memory::new((0..STATES.len() * each).into_par_iter().map(example).collect::<Vec<_>>())
    }

    /// A frame of the state at this position in [`STATES`].
    pub fn frame(self, state: usize, seed: u64) -> Image {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let flame = Flame {
            shape: SHAPES[state].map(|mean| mean * rng.random_range(0.86..1.14)),
            centre: rng.random_range(0.47..0.53),
            phases: [(); 3].map(|()| rng.random_range(0.0..TAU)),
            eddies: [(); 5].map(|()| [-45.0..45.0, 15.0..50.0, 0.0..TAU].map(|range| rng.random_range(range))),
        };
        let places = (0..SIDE * SIDE).map(|n| ((n % SIDE) as f32 / SIDE as f32, 1.0 - (n / SIDE) as f32 / SIDE as f32));
        let mut noise = || rng.random_range(-0.025..0.025);
        let (channels, pixels) = match self {
            Self::Visible => {
                let levels = places.flat_map(|(x, y)| flame.colour(x, y));
                (3, Pixels::U8(levels.map(|level| (255.0 * (level + noise())) as u8).collect()))
            }
            Self::Infrared => {
                (1, Pixels::U16(places.map(|(x, y)| (6800.0 + 900.0 * (flame.heat(x, y) + noise())) as u16).collect()))
            }
        };
        Image::new(SIDE, SIDE, channels, pixels).expect("a sample for each place and channel")
    }
}

/// One moment of a flame. Places run from 0 to 1, rightwards and upwards.
struct Flame {
    shape: [f32; 5],
    centre: f32,
    phases: [f32; 3],
    /// Waves of brightness, each with its frequency across and up, and its phase.
    eddies: [[f32; 3]; 5],
}

impl Flame {
    const BURNER: f32 = 0.08;

    /// How far inside the flame, grown by `scale`, a place is (0 outside, 1 on the axis), and how far up it.
    fn depth(&self, x: f32, y: f32, scale: f32) -> (f32, f32) {
        let ([height, width, gap, _, flutter], [slow, fast, bulge]) = (self.shape, self.phases);
        let up = ((y - Self::BURNER - gap) / (height * scale)).clamp(0.0, 1.0);
        let sway = flutter * up * ((6.0 * up + slow).sin() + 0.5 * (15.0 * up + fast).sin());
        let radius = 2.3 * width * scale * up.sqrt() * (1.0 - up) * (1.0 + 3.0 * flutter * (17.0 * up + bulge).sin());
        ((1.0 - ((x - self.centre - sway) / (radius + 1e-6)).powi(2)).max(0.0), up)
    }

    /// What makes each moment unlike the next, so that frames are not near copies of each other.
    fn flicker(&self, x: f32, y: f32) -> f32 {
        0.85 + 0.2 * self.eddies.iter().map(|[across, up, phase]| (across * x + up * y + phase).sin()).sum::<f32>()
    }

    fn burner(&self, x: f32, y: f32) -> f32 {
        f32::from(y < Self::BURNER && (x - self.centre).abs() < 0.07)
    }

    fn colour(&self, x: f32, y: f32) -> [f32; 3] {
        let ((depth, up), halo) = (self.depth(x, y, 1.0), self.depth(x, y, 1.25).0);
        let soot = (self.shape[3] * (0.3 + 2.2 * up)).min(1.0);
        let glowing = [1.1, 0.45 + 0.5 * depth, 0.05 + 0.5 * depth.powi(3)];
        let clean = [0.12, 0.35 + 0.2 * depth, 1.0];
        let (light, background) =
            (0.9 * depth.sqrt() * self.flicker(x, y) + 0.12 * halo, 0.04 + 0.2 * self.burner(x, y));
        [0, 1, 2].map(|n| background + light * (soot * glowing[n] + (1.0 - soot) * clean[n]))
    }

    fn heat(&self, x: f32, y: f32) -> f32 {
        let flame = self.depth(x, y, 1.0).0.sqrt() * (0.35 + 0.4 * self.shape[3]);
        (flame + 0.25 * self.depth(x, y, 1.5).0) * self.flicker(x, y) + 0.3 * self.burner(x, y)
    }
}
