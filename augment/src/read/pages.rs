//! Finds the frames of a TIFF file.

use std::collections::HashSet;
use std::io::SeekFrom;

use tiff::decoder::Decoder;
use tiff::tags::{IfdPointer, Tag};

use super::retag::Retagged;
use super::{Decoded, Source};
use crate::Error;

const IMAGE_DEPTH: Tag = Tag::Unknown(32997);
const METAMORPH_PLANES: Tag = Tag::Unknown(33629);

/// Where a frame is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Page {
    /// The offset of the directory that describes it.
    pub(super) directory: u64,
    /// How far its samples lie after those that the directory points to.
    pub(super) shift: u64,
}

pub(super) fn first(source: &mut dyn Source) -> Decoded<Page> {
    Ok(Page { directory: directories(source, 1)?[0], shift: 0 })
}

pub(super) fn all(source: &mut dyn Source) -> Decoded<Vec<Page>> {
    let directories = directories(source, usize::MAX)?;
    let &[directory] = &directories[..] else {
        return Ok(directories.into_iter().map(|directory| Page { directory, shift: 0 }).collect());
    };
    // A large stack has one directory, and its frames follow each other with no gap.
    let file_bytes = source.seek(SeekFrom::End(0))?;
    source.rewind()?;
    let mut decoder = Decoder::new(Retagged::new(source, Some(directory))?)?;
    let stated = stated_frames(&mut decoder).unwrap_or(1);
    if stated <= 1 {
        return Ok(vec![Page { directory, shift: 0 }]);
    }
    let strips = decoder.get_tag_u64_vec(Tag::StripByteCounts).unwrap_or_default();
    let frame_bytes = strips.into_iter().fold(0, u64::saturating_add);
    if frame_bytes == 0 || decoder.get_tag_u32(Tag::Compression).unwrap_or(1) != 1 {
        // The second frame is listed beyond any file's end, so that reading it reports that the stack is not whole.
        return Ok([0, file_bytes].map(|shift| Page { directory, shift }).into());
    }
    // Likewise, one frame is kept of those that a file cut short lacks.
    let room = file_bytes.saturating_sub(decoder.get_tag_u64_vec(Tag::StripOffsets)?.first().copied().unwrap_or(0));
    let frames = stated.min((room / frame_bytes + 1).max(2));
    Ok((0..frames).map(|frame| Page { directory, shift: frame * frame_bytes }).collect())
}

/// The number of frames by ImageJ's description, tifffile's, or MetaMorph's table of planes.
fn stated_frames(decoder: &mut Decoder<Retagged<&mut dyn Source>>) -> Option<u64> {
    if let Some(planes) = decoder.image_ifd().directory().get(METAMORPH_PLANES) {
        return Some(planes.count());
    }
    let description = decoder.get_tag_ascii_string(Tag::ImageDescription).ok()?;
    if description.starts_with("ImageJ=") {
        return description.lines().find_map(|line| line.strip_prefix("images=")?.trim().parse().ok());
    }
    let shaped: serde_json::Value = serde_json::from_str(&description).ok()?;
    let shape = shaped["shape"].as_array().filter(|_| shaped["truncated"] == true)?;
    let samples = shape.iter().try_fold(1_u64, |samples, length| samples.checked_mul(length.as_u64()?))?;
    let (width, height) = decoder.dimensions().ok()?;
    let channels = decoder.get_tag_u32(Tag::SamplesPerPixel).unwrap_or(1);
    [width, height, channels].into_iter().try_fold(samples, |samples, length| samples.checked_div(length.into()))
}

/// The offsets of the first so many directories that are not thumbnails or masks: at least one.
fn directories(source: &mut dyn Source, most: usize) -> Decoded<Vec<u64>> {
    const THUMBNAIL_OR_MASK: u32 = 0b101;
    const OLD_THUMBNAIL: u32 = 2;
    let mut decoder = Decoder::new(Retagged::new(&mut *source, None)?)?;
    let first = decoder.inner().page;
    let (mut next, mut seen, mut found) = (Some(IfdPointer(first)), HashSet::new(), Vec::new());
    while let Some(offset) = next.filter(|offset| found.len() < most && seen.insert(offset.0)) {
        let Ok(directory) = decoder.read_directory(offset) else {
            // It stays in the list, so that reading its page reports it.
            found.push(offset.0);
            break;
        };
        let mut number = |tag| decoder.read_directory_tags(&directory).get_tag_u32(tag).unwrap_or(0);
        if number(IMAGE_DEPTH) > 1 {
            return Err("it is a volume of several planes in one page: save it as a stack of pages".into());
        }
        if number(Tag::NewSubfileType) & THUMBNAIL_OR_MASK == 0 && number(Tag::SubfileType) != OLD_THUMBNAIL {
            found.push(offset.0);
        } else if offset.0 == first && directory.contains(Tag::SubIfd) {
            return Err(Error::UnreadCounts { format: "a camera's raw TIFF (such as DNG)" }.into());
        }
        next = directory.next();
    }
    source.rewind()?;
    Ok(if found.is_empty() { vec![first] } else { found })
}
