//! The container: a safetensors file that holds a tree of parts, a block of bytes and a checksum.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rayon::prelude::*;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde::{Deserialize, Serialize};

use crate::atomic::write_atomically;
use crate::augment::Values;
use crate::{Error, ModelError, Part, Result};

const VERSION: u64 = 2;
const HEADER_LIMIT: u64 = 16 << 20;
/// The one key of the safetensors metadata. With more, their order in the file would vary.
const KEY: &str = "fewshot";
const ROOT: &str = "model";
const THUMBNAILS: &str = "thumbnails";
const CHECKSUM: &str = "checksum";

const _: () = assert!(cfg!(target_endian = "little"), "tensors are copied to and from files as they lie in memory");

#[derive(Serialize, Deserialize)]
struct Manifest<T> {
    version: u64,
    model: Option<T>,
}

/// A part without its numbers.
#[derive(Serialize, Deserialize)]
struct Node {
    kind: String,
    config: serde_json::Value,
    tensors: Vec<String>,
    children: Vec<Node>,
}

impl Node {
    fn new<'a>(part: &'a Part, path: &str, tensors: &mut Vec<(String, &'a Values)>) -> Self {
        tensors.extend(part.tensors.iter().map(|(name, values)| (format!("{path}:{name}"), values)));
        let child = |(index, child)| Self::new(child, &format!("{path}/{index}"), tensors);
        let children = part.children.iter().enumerate().map(child).collect();
        let (kind, config) = (part.kind.clone(), part.config.clone());
        Self { kind, config, tensors: part.tensors.keys().cloned().collect(), children }
    }

    fn into_part(self, path: &str, loaded: &mut HashMap<String, Values>) -> Option<Part> {
        let tensor = |name: String| loaded.remove(&format!("{path}:{name}")).map(|values| (name, values));
        let tensors: BTreeMap<_, _> = self.tensors.into_iter().map(tensor).collect::<Option<_>>()?;
        let child = |(index, child): (usize, Self)| child.into_part(&format!("{path}/{index}"), loaded);
        let children = self.children.into_iter().enumerate().map(child).collect::<Option<_>>()?;
        Some(Part { kind: self.kind, config: self.config, tensors, children })
    }
}

pub(in crate::model) fn write(path: &Path, model: &Part, thumbnails: &[u8]) -> Result<()> {
    let other = |error: serde_json::Error| Error::Other(error.into());
    let mut tensors = Vec::new();
    let manifest = Manifest { version: VERSION, model: Some(Node::new(model, ROOT, &mut tensors)) };

    let floats =
        tensors.iter().map(|(name, values)| (&name[..], Dtype::F32, values.shape.clone(), 4 * values.data.len()));
    let bytes = [(THUMBNAILS, thumbnails.len()), (CHECKSUM, 4)].map(|(name, len)| (name, Dtype::U8, vec![len], len));
    let mut end = 0;
    let infos = floats.chain(bytes).map(|(name, dtype, shape, len)| {
        end += len;
        (name.to_owned(), TensorInfo { dtype, shape, data_offsets: (end - len, end) })
    });
    let entries = HashMap::from([(KEY.into(), serde_json::to_string(&manifest).map_err(other)?)]);
    let metadata = Metadata::new(Some(entries), infos.collect())
        .map_err(|error| model.damaged(format!("a tensor does not fill its shape ({error})")))?;
    let mut header = serde_json::to_vec(&metadata).map_err(other)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let length = checked_header(path, header.len() as u64)?.to_le_bytes();

    write_atomically(path, |writer| {
        let mut checksum = crc32fast::Hasher::new();
        let data = tensors.iter().map(|(_, values)| bytemuck::cast_slice(&values.data));
        for block in [&length[..], &header].into_iter().chain(data).chain([thumbnails]) {
            checksum.update(block);
            writer.write_all(block)?;
        }
        writer.write_all(&checksum.finalize().to_le_bytes())
    })
}

fn checked_header(path: &Path, bytes: u64) -> Result<u64> {
    if bytes > HEADER_LIMIT {
        return Err(ModelError::HeaderTooLarge { path: path.into(), bytes, limit: HEADER_LIMIT }.into());
    }
    Ok(bytes)
}

pub(in crate::model) fn damaged(path: &Path, reason: impl ToString) -> Error {
    ModelError::Damaged { path: path.into(), reason: reason.to_string() }.into()
}

/// The tree of parts and the thumbnails. Nothing is allocated that the file's own size does not account for.
pub(in crate::model) fn read(path: &Path) -> Result<(Part, Vec<u8>)> {
    let io_error = |cause: io::Error| match cause.kind() {
        io::ErrorKind::UnexpectedEof => damaged(path, "it is cut short"),
        _ => Error::Io { path: path.into(), cause },
    };
    let mut file = File::open(path).map_err(io_error)?;
    let size = file.metadata().map_err(io_error)?.len();
    let mut checksum = crc32fast::Hasher::new();
    // Each tensor is read straight into its own buffer, and summed while it is still in the cache.
    let mut fill = |buffer: &mut [u8]| {
        let block = |block: &mut [u8]| file.read_exact(block).map(|()| checksum.update(block));
        buffer.chunks_mut(1 << 18).try_for_each(block).map_err(io_error)
    };

    let mut length = [0; 8];
    fill(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > size {
        return Err(damaged(path, format!("its header would take {length} bytes of a file of {size}")));
    }
    let mut header = vec![0; checked_header(path, length)? as usize];
    fill(&mut header)?;
    let metadata: Metadata = serde_json::from_slice(&header).map_err(|error| damaged(path, error))?;
    let manifest = metadata.metadata().as_ref().and_then(|entries| entries.get(KEY));
    let manifest = manifest.ok_or_else(|| damaged(path, "it holds tensors, but no description of a model"))?;
    let Manifest::<serde::de::IgnoredAny> { version, .. } =
        serde_json::from_str(manifest).map_err(|error| damaged(path, error))?;
    if version > VERSION {
        return Err(ModelError::NewerFormat { path: path.into(), found: version, supported: VERSION }.into());
    }
    let expected = (8 + length).saturating_add(metadata.data_len() as u64);
    if expected != size {
        return Err(damaged(path, format!("it has {size} bytes, but its header describes {expected}")));
    }

    let (mut tensors, mut thumbnails) = (HashMap::new(), Vec::new());
    for name in metadata.offset_keys() {
        let TensorInfo { dtype, shape, data_offsets: (start, end) } =
            metadata.info(&name).expect("its own key").clone();
        match (dtype, name.as_str()) {
            (Dtype::U8, CHECKSUM) => break,
            (Dtype::U8, THUMBNAILS) => {
                thumbnails = vec![0; end - start];
                fill(&mut thumbnails)?;
            }
            (Dtype::F32, _) => {
                // Touching fresh memory takes longer than reading into it, and every core can help with that.
                let mut data: Vec<f32> = rayon::iter::repeat_n(0.0, (end - start) / 4).with_min_len(1 << 16).collect();
                fill(bytemuck::cast_slice_mut(&mut data))?;
                tensors.insert(name, Values { shape, data });
            }
            _ => return Err(damaged(path, format!("its tensor `{name}` is {dtype}"))),
        }
    }
    let mut stored = [0; 4];
    file.read_exact(&mut stored).map_err(io_error)?;
    if u32::from_le_bytes(stored) != checksum.finalize() {
        return Err(damaged(path, "its checksum does not match its contents"));
    }
    let manifest: Manifest<Node> = serde_json::from_str(manifest).map_err(|error| damaged(path, error))?;
    let model = manifest.model.and_then(|node| node.into_part(ROOT, &mut tensors));
    Ok((model.ok_or_else(|| damaged(path, "a part or a tensor is missing"))?, thumbnails))
}
