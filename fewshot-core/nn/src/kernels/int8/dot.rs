//! The dot product of four bytes, as each processor has it. All else in the product is written once.
#![allow(unsafe_code)]

use rten_simd::isa::GenericIsa;
use rten_simd::ops::BitOps;
use rten_simd::{Isa, Simd};

use super::product::Task;

/// A way to run tasks that this processor is known to have.
#[derive(Clone, Copy)]
pub(super) struct Instruction(Run);

type Run = unsafe fn(&Task);

impl Instruction {
    /// The quickest first.
    pub fn available() -> impl Iterator<Item = Self> {
        native::candidates().into_iter().chain([(true, plain as Run)]).filter_map(|(has, run)| has.then_some(Self(run)))
    }

    pub fn best() -> Self {
        Self::available().next().expect("plain code runs anywhere")
    }

    pub fn run(self, task: &Task) {
        // SAFETY: `available` found the features that the function needs.
        unsafe { self.0(task) }
    }
}

fn plain(task: &Task) {
    let isa = GenericIsa::new();
    task.run(isa, 0, |sums, bytes, weights| {
        let bytes: [u8; 16] = bytemuck::cast(bytes.to_array());
        let weights: [i8; 16] = bytemuck::cast(weights.to_array());
        let mut sums = sums.to_array();
        (0..16).for_each(|n| sums[n / 4] += i32::from(bytes[n]) * i32::from(weights[n]));
        isa.i32().load(&sums)
    });
}

#[cfg(target_arch = "x86_64")]
mod native {
    use std::arch::x86_64::*;

    use rten_simd::isa::{Avx2Isa, Avx512Isa};

    use super::{Run, Task};

    pub fn candidates() -> [(bool, Run); 4] {
        let (wide, narrow) = (Avx512Isa::new().is_some(), Avx2Isa::new().is_some());
        [
            (wide && is_x86_feature_detected!("avx512vnni"), avx512_vnni),
            (narrow && is_x86_feature_detected!("avxvnni"), avx_vnni),
            (wide, avx512),
            (narrow, avx2),
        ]
    }

    #[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq,avx512vnni")]
    fn avx512_vnni(task: &Task) {
        let isa = Avx512Isa::new().expect("it was detected");
        task.run(isa, 0, |sums, bytes, weights| _mm512_dpbusd_epi32(sums.0, bytes.0, weights.0).into());
    }

    #[target_feature(enable = "avx2,fma,avxvnni")]
    fn avx_vnni(task: &Task) {
        let isa = Avx2Isa::new().expect("it was detected");
        task.run(isa, 0, |sums, bytes, weights| _mm256_dpbusd_avx_epi32(sums.0, bytes.0, weights.0).into());
    }

    #[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq")]
    fn avx512(task: &Task) {
        task.run(Avx512Isa::new().expect("it was detected"), 0, |sums, bytes, weights| {
            let pairs = _mm512_maddubs_epi16(bytes.0, weights.0);
            _mm512_add_epi32(sums.0, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1))).into()
        });
    }

    #[target_feature(enable = "avx2,fma")]
    fn avx2(task: &Task) {
        task.run(Avx2Isa::new().expect("it was detected"), 0, |sums, bytes, weights| {
            let pairs = _mm256_maddubs_epi16(bytes.0, weights.0);
            _mm256_add_epi32(sums.0, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))).into()
        });
    }
}

#[cfg(target_arch = "aarch64")]
mod native {
    use std::arch::aarch64::*;
    use std::arch::{asm, is_aarch64_feature_detected};

    use rten_simd::isa::ArmNeonIsa;

    use super::{Run, Task};

    /// Arm multiplies signed bytes only, so this is taken from each input.
    const BIAS: u8 = 128;

    pub fn candidates() -> [(bool, Run); 2] {
        [(is_aarch64_feature_detected!("dotprod"), dotprod), (true, neon)]
    }

    #[target_feature(enable = "neon")]
    fn signed(bytes: int32x4_t) -> int8x16_t {
        vreinterpretq_s8_u8(vsubq_u8(vreinterpretq_u8_s32(bytes), vdupq_n_u8(BIAS)))
    }

    #[target_feature(enable = "neon,dotprod")]
    fn dotprod(task: &Task) {
        task.run(ArmNeonIsa::new().expect("aarch64 has NEON"), BIAS.into(), |mut sums, bytes, weights| {
            // SAFETY: it touches registers alone. Its intrinsic is not stable.
            unsafe {
                asm!(
                    "sdot {:v}.4s, {:v}.16b, {:v}.16b",
                    inout(vreg) sums, in(vreg) signed(bytes), in(vreg) weights, options(pure, nomem, nostack),
                );
            }
            sums
        });
    }

    #[target_feature(enable = "neon")]
    fn neon(task: &Task) {
        task.run(ArmNeonIsa::new().expect("aarch64 has NEON"), BIAS.into(), |sums, bytes, weights| {
            let (bytes, weights) = (signed(bytes), vreinterpretq_s8_s32(weights));
            let (low, high) = (vmull_s8(vget_low_s8(bytes), vget_low_s8(weights)), vmull_high_s8(bytes, weights));
            vpadalq_s16(sums, vpaddq_s16(low, high))
        });
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod native {
    pub fn candidates() -> [(bool, super::Run); 0] {
        []
    }
}
