//! Reads a PyTorch network's safetensors file into our layout.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use candle_core::{DType, Device, Tensor, Var};
use rayon::prelude::*;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::Weight;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const HEADER_LIMIT: u64 = 1 << 24;

/// Classification heads and training leftovers.
fn is_unused(name: &str) -> bool {
    ["fc.", "head.", "pre_logits.", "classifier.", "AuxLogits."].iter().any(|prefix| name.starts_with(prefix))
        || ["num_batches_tracked", "mask_token"].iter().any(|suffix| name.ends_with(suffix))
}

/// Reads only the tensors that we use, so the file may end after the last of them.
pub(super) fn read(path: &Path, device: &Device) -> Result<HashMap<String, Weight>> {
    let header_len = u64::from_le_bytes(bytes_at(path, 0, 8)?.as_slice().try_into()?);
    if header_len > HEADER_LIMIT {
        return Err("it is not a safetensors file".into());
    }
    let header: Metadata = serde_json::from_slice(&bytes_at(path, 8, header_len)?)?;
    let weight = |(name, info): (String, &TensorInfo)| {
        let (start, end) = info.data_offsets;
        let bytes = bytes_at(path, 8 + header_len + start as u64, (end - start) as u64)?;
        let tensor = Tensor::from_raw_buffer(&bytes, info.dtype.try_into()?, &info.shape, &Device::Cpu)?;
        let tensor = match tensor.rank() {
            4 => tensor.permute((2, 3, 1, 0))?,
            2 => tensor.t()?.unsqueeze(0)?.unsqueeze(0)?,
            _ => tensor,
        };
        let value = Var::from_tensor(&tensor.to_dtype(DType::F32)?.to_device(device)?)?;
        Ok((name.clone(), Weight { name, value, trainable: true }))
    };
    header.tensors().into_par_iter().filter(|(name, _)| !is_unused(name)).map(weight).collect()
}

fn bytes_at(path: &Path, start: u64, len: u64) -> Result<Vec<u8>> {
    let mut file = File::open(path)?;
    if start.saturating_add(len) > file.metadata()?.len() {
        return Err("it is cut short".into());
    }
    let mut bytes = vec![0; usize::try_from(len)?];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
