//! Puts the kernels' results into candle's graph.
//!
//! candle adds every gradient to fresh zeros, on threads of its own that spin and so hold up ours. For maps, that costs
//! as much as a small convolution. So each result hangs on a *link*: a node of one number that runs the kernel's
//! backward pass. A kernel that reads the result joins the link instead, and hands its gradient straight to it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use candle_core::{CpuStorage, CustomOp1, CustomOp3, DType, Device, Error, Layout, Result, Shape, Tensor, TensorId};

use super::bridge::{tensor, with_values};
use crate::kernels::accumulate;
use crate::kernels::recycling::recycle;

/// For each input, its gradient if it has one.
pub(super) type Gradients = [Option<Vec<f32>>; 3];

/// Computes a result again, from what its own backward pass keeps. Gives nothing once that has run.
pub(super) type Remake = Arc<dyn Fn() -> Option<Vec<f32>> + Send + Sync>;

/// What a kernel needs of a result that it reads.
#[derive(Clone)]
struct Source {
    link: Tensor,
    inbox: Inbox,
    remake: Option<Remake>,
}

/// One for each result that is alive.
static SOURCES: LazyLock<Mutex<HashMap<TensorId, Source>>> = LazyLock::new(Mutex::default);

/// A kernel's result as a function of `inputs`. Repeat an input to make up the three.
///
/// `backward` gets the result's gradient. It runs once, so it may consume what it has kept.
pub(super) fn record(
    inputs: [&Tensor; 3],
    values: Vec<f32>,
    shape: [usize; 4],
    remake: Option<Remake>,
    backward: impl FnOnce(Vec<f32>) -> Result<Gradients> + Send + 'static,
) -> Result<Tensor> {
    if !inputs.iter().any(|input| input.track_op()) {
        return tensor(values, shape);
    }
    let sources = inputs.map(|input| lock(&SOURCES).get(&input.id()).cloned());
    let [a, b, c] = [0, 1, 2].map(|n| sources[n].as_ref().map_or(inputs[n], |source| &source.link).clone());
    let (inbox, id) = (Inbox::default(), Arc::new(OnceLock::new()));
    let outboxes = sources.map(|source| source.map(|source| source.inbox));
    let link = a.apply_op3(&b, &c, Link { inbox: inbox.clone(), outboxes, backward: Mutex::new(Some(backward)) })?;
    let result = link.apply_op1(Output { values: Mutex::new(values), shape, inbox: inbox.clone(), id: id.clone() })?;
    lock(&SOURCES).insert(*id.get_or_init(|| result.id()), Source { link, inbox, remake });
    Ok(result)
}

/// An input that a backward pass will read. Where its values can be remade, their memory is free in between.
pub(super) enum SavedInput {
    Values(Tensor),
    Remade(Remake),
}

impl SavedInput {
    pub fn new(input: &Tensor) -> Self {
        let remake = lock(&SOURCES).get(&input.id()).and_then(|source| source.remake.clone());
        remake.map_or_else(|| Self::Values(input.detach()), Self::Remade)
    }

    pub fn read<T>(self, work: impl FnOnce(&[f32]) -> T) -> Result<T> {
        match self {
            Self::Values(input) => with_values([&input], |[values]| work(values)),
            Self::Remade(remake) => {
                let values = remake().ok_or_else(used_up)?;
                let result = work(&values);
                recycle(values);
                Ok(result)
            }
        }
    }
}

pub(super) fn used_up() -> Error {
    Error::msg("gradients can be taken once for each forward pass")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The sum of the gradients that have reached a link.
#[derive(Clone, Default)]
struct Inbox(Arc<Mutex<Option<Vec<f32>>>>);

impl Inbox {
    /// Gives the stand-in that candle needs in order to visit the link.
    fn add(&self, mut gradient: Vec<f32>) -> Result<Tensor> {
        if let Some(earlier) = lock(&self.0).take() {
            accumulate(&mut gradient, &earlier);
        }
        *lock(&self.0) = Some(gradient);
        Tensor::zeros((), DType::F32, &Device::Cpu)
    }
}

struct Link<B> {
    inbox: Inbox,
    /// For each input that is a link, its inbox.
    outboxes: [Option<Inbox>; 3],
    backward: Mutex<Option<B>>,
}

impl<B: FnOnce(Vec<f32>) -> Result<Gradients>> CustomOp3 for Link<B> {
    fn name(&self) -> &'static str {
        "fewshot-link"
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
        Ok((CpuStorage::F32(vec![0.0]), ().into()))
    }

    fn bwd(
        &self,
        a: &Tensor,
        b: &Tensor,
        c: &Tensor,
        _: &Tensor,
        _: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let (backward, gradient) = lock(&self.backward).take().zip(lock(&self.inbox.0).take()).ok_or_else(used_up)?;
        let send = |gradient: Option<Vec<f32>>, input: &Tensor, outbox: &Option<Inbox>| {
            let sent = gradient.filter(|_| input.track_op()).map(|gradient| match outbox {
                Some(outbox) => outbox.add(gradient),
                None => Tensor::from_vec(gradient, input.shape(), &Device::Cpu),
            });
            sent.transpose()
        };
        let ([of_a, of_b, of_c], [to_a, to_b, to_c]) = (backward(gradient)?, &self.outboxes);
        Ok((send(of_a, a, to_a)?, send(of_b, b, to_b)?, send(of_c, c, to_c)?))
    }
}

/// The result itself, through which candle's own operations reach the link.
struct Output {
    values: Mutex<Vec<f32>>,
    shape: [usize; 4],
    inbox: Inbox,
    id: Arc<OnceLock<TensorId>>,
}

impl CustomOp1 for Output {
    fn name(&self) -> &'static str {
        "fewshot-output"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        Ok((CpuStorage::F32(std::mem::take(&mut lock(&self.values))), Shape::from(&self.shape)))
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        self.inbox.add(gradient.flatten_all()?.to_vec1()?).map(Some)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // Named, so that it outlives the lock: dropping a link may drop other results.
        let _source = self.id.get().and_then(|id| lock(&SOURCES).remove(id));
    }
}
