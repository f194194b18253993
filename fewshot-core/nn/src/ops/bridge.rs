//! Carries slices between candle's tensors and the kernels.

use std::ops::Deref;

use candle_core::{CpuStorage, InplaceOp3, Layout, Result, Storage, Tensor, bail};
use rayon::prelude::*;

use crate::kernels::vectorised;

fn slice<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    let Some((start, end)) = layout.contiguous_offsets() else { bail!("the kernels need contiguous tensors") };
    Ok(&storage.as_slice()?[start..end])
}

/// Lends `work` the values of CPU tensors, in row-major order.
pub(crate) fn with_values<const N: usize, T>(tensors: [&Tensor; N], work: impl FnOnce([&[f32]; N]) -> T) -> Result<T> {
    with_all_values(&tensors.map(Tensor::clone), |slices| work(std::array::from_fn(|index| slices[index])))
}

/// The same for any number of tensors.
pub(super) fn with_all_values<T>(tensors: &[Tensor], work: impl FnOnce(&[&[f32]]) -> T) -> Result<T> {
    let tensors = tensors.iter().map(Tensor::contiguous).collect::<Result<Vec<_>>>()?;
    let guards: Vec<_> = tensors.iter().map(Tensor::storage_and_layout).collect();
    let slices = guards.iter().map(|(storage, layout)| match storage.deref() {
        Storage::Cpu(storage) => slice(storage, layout),
        _ => bail!("the tensors of one operation must share a device"),
    });
    Ok(work(&slices.collect::<Result<Vec<_>>>()?))
}

pub(super) fn tensor(values: Vec<f32>, shape: [usize; 4]) -> Result<Tensor> {
    Tensor::from_vec(values, &shape, &candle_core::Device::Cpu)
}

/// Sets each element of a CPU tensor to `rule(element, a, b)`, in place. `a` and `b` must not be `target`.
pub(crate) fn update(
    target: &Tensor,
    a: &Tensor,
    b: &Tensor,
    rule: impl Fn(f32, f32, f32) -> f32 + Sync,
) -> Result<()> {
    target.inplace_op3(&a.contiguous()?, &b.contiguous()?, &Update(rule))
}

struct Update<F>(F);

impl<F: Fn(f32, f32, f32) -> f32 + Sync> InplaceOp3 for Update<F> {
    fn name(&self) -> &'static str {
        "fewshot-update"
    }

    fn cpu_fwd(
        &self,
        target: &mut CpuStorage,
        layout: &Layout,
        a: &CpuStorage,
        a_layout: &Layout,
        b: &CpuStorage,
        b_layout: &Layout,
    ) -> Result<()> {
        const PIECE: usize = 1 << 15;
        let (CpuStorage::F32(target), Some((start, end))) = (target, layout.contiguous_offsets()) else {
            bail!("weights must be contiguous f32 tensors")
        };
        let sources = slice(a, a_layout)?.par_chunks(PIECE).zip(slice(b, b_layout)?.par_chunks(PIECE));
        target[start..end].par_chunks_mut(PIECE).zip(sources).for_each(|(target, (a, b))| {
            vectorised(
                #[inline(always)]
                || {
                    for ((target, &a), &b) in target.iter_mut().zip(a).zip(b) {
                        *target = (self.0)(*target, a, b);
                    }
                },
            );
        });
        Ok(())
    }
}
