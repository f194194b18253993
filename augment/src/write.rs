//! Saves an image with nothing lost.

use std::io::Cursor;

use tiff::encoder::TiffEncoder;
use tiff::encoder::colortype::{Gray32Float, RGB32Float};

use crate::{Depth, Error, Image, Pixels, Result};

impl Image {
    /// The bytes of a file that reads back as this very image, with its depth, and that file's extension.
    ///
    /// It is a PNG for 8 and 16 bits, a PGM or PPM for the depths between, and a TIFF for floats. Fails if the encoder
    /// does.
    pub fn to_file(&self) -> Result<(Vec<u8>, &'static str)> {
        let (width, height, grey) = (self.width() as u32, self.height() as u32, self.channels() == 1);
        match (self.pixels(), self.depth()) {
            (Pixels::U16(counts), Depth::Bits(bits @ ..16)) => {
                let (kind, extension) = if grey { ("P5", "pgm") } else { ("P6", "ppm") };
                let mut file = format!("{kind} {width} {height} {}\n", (1 << bits) - 1).into_bytes();
                file.extend(counts.iter().flat_map(|count| count.to_be_bytes()));
                Ok((file, extension))
            }
            (Pixels::F32(values), _) => {
                let mut file = Cursor::new(Vec::new());
                let written = TiffEncoder::new(&mut file).and_then(|mut encoder| match grey {
                    true => encoder.write_image::<Gray32Float>(width, height, values),
                    false => encoder.write_image::<RGB32Float>(width, height, values),
                });
                written.map_err(|error| Error::Other(error.into()))?;
                Ok((file.into_inner(), "tif"))
            }
            _ => Ok((self.to_png()?, "png")),
        }
    }
}
