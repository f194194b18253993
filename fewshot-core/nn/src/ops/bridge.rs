//! Carries slices between candle's tensors and the kernels.

use std::ops::Deref;
use std::sync::{Mutex, PoisonError};

use candle_core::{CpuStorage, CustomOp3, InplaceOp3, Layout, Result, Shape, Storage, Tensor, bail};
use rayon::prelude::*;

use crate::kernels::vectorised;

fn slice<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    let Some((start, end)) = layout.contiguous_offsets() else { bail!("the kernels need contiguous tensors") };
    Ok(&storage.as_slice()?[start..end])
}

/// Lends `work` the values of CPU tensors, in row-major order.
pub(super) fn with_values<const N: usize, T>(tensors: [&Tensor; N], work: impl FnOnce([&[f32]; N]) -> T) -> Result<T> {
    let tensors = tensors.iter().map(|tensor| tensor.contiguous()).collect::<Result<Vec<_>>>()?;
    let guards: Vec<_> = tensors.iter().map(Tensor::storage_and_layout).collect();
    let mut slices = [&[][..]; N];
    for (target, (storage, layout)) in slices.iter_mut().zip(&guards) {
        let Storage::Cpu(storage) = storage.deref() else { bail!("the tensors of one operation must share a device") };
        *target = slice(storage, layout)?;
    }
    Ok(work(slices))
}

pub(super) fn tensor(values: Vec<f32>, shape: [usize; 4]) -> Result<Tensor> {
    Tensor::from_vec(values, &shape, &candle_core::Device::Cpu)
}

/// Puts a kernel's result into candle's graph as a function of `inputs`. Repeat an input to make up the three.
///
/// `backward` gets the inputs, the result and its gradient. It runs once, so it may consume what it has kept.
pub(super) fn record(
    inputs: [&Tensor; 3],
    values: Vec<f32>,
    shape: [usize; 4],
    backward: impl FnOnce([&Tensor; 3], &Tensor, &Tensor) -> Result<Gradients> + Send + 'static,
) -> Result<Tensor> {
    let op = Recorded { values: Mutex::new(Some(values)), shape, backward: Mutex::new(Some(backward)) };
    inputs[0].apply_op3(inputs[1], inputs[2], op)
}

type Gradients = (Option<Tensor>, Option<Tensor>, Option<Tensor>);

struct Recorded<B> {
    values: Mutex<Option<Vec<f32>>>,
    shape: [usize; 4],
    backward: Mutex<Option<B>>,
}

fn take<T>(slot: &Mutex<Option<T>>) -> Result<T> {
    match slot.lock().unwrap_or_else(PoisonError::into_inner).take() {
        Some(value) => Ok(value),
        None => bail!("gradients can be taken once for each forward pass"),
    }
}

impl<B: FnOnce([&Tensor; 3], &Tensor, &Tensor) -> Result<Gradients>> CustomOp3 for Recorded<B> {
    fn name(&self) -> &'static str {
        "fewshot-kernel"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        Ok((CpuStorage::F32(take(&self.values)?), Shape::from(&self.shape)))
    }

    fn bwd(&self, a: &Tensor, b: &Tensor, c: &Tensor, result: &Tensor, gradient: &Tensor) -> Result<Gradients> {
        take(&self.backward)?([a, b, c], result, gradient)
    }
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
