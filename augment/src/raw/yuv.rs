//! Makes RGB of luma and two colour differences, as video codecs and most cameras hold colour.

use crate::error::require;
use crate::{Image, Pixels, Result, vectorised};

/// The sum of the weights with which four samples of colour are blended.
const BLEND: i16 = 16;
/// Adding this leaves a small number rounded in the low bits. Unlike a cast, it compiles to vector code.
const ROUNDER: f32 = (3 << 22) as f32;

/// A standard for 8-bit luma and colour differences.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Yuv {
    /// The shares of red and of blue in luma.
    pub shares: [f32; 2],
    /// Whether luma runs from 0 to 255, and not from 16 to 235.
    pub full_range: bool,
}

impl Yuv {
    /// That of standard-definition video, and of any that names none.
    pub const BT601: Self = Self { shares: [0.299, 0.114], full_range: false };
    pub(crate) const JPEG: Self = Self { full_range: true, ..Self::BT601 };

    /// The picture in a plane of luma, followed by planes of blue and red differences that are `halved` across and down,
    /// or not. Colour is interpolated between its samples, as a JPEG decoder does it. Fails if the bytes do not fit.
    pub fn planes_to_image(self, bytes: &[u8], [width, height]: [usize; 2], halved: [bool; 2]) -> Result<Image> {
        let [columns, rows] = Self::colour_size([width, height], halved);
        let fits = !bytes.is_empty() && bytes.len() == width * height + 2 * columns * rows;
        require(fits, "raw frame", || format!("{} bytes are not the planes of {width}×{height} pixels", bytes.len()))?;
        let (lumas, colours) = bytes.split_at(width * height);
        let (mut rgb, mut line) = (vec![[0; 3]; width * height], vec![0; columns + 2]);
        let mut wide = [vec![0; 2 * columns], vec![0; 2 * columns]];
        vectorised(
            #[inline(always)]
            || {
                for (y, (rgb, lumas)) in rgb.chunks_mut(width).zip(lumas.chunks(width)).enumerate() {
                    // A halved sample lies between two pixels, so the nearer sample counts three times the further.
                    let further = if y % 2 == 0 { (y / 2).saturating_sub(1) } else { (y / 2 + 1).min(rows - 1) };
                    let pair = if halved[1] { [y / 2, further] } else { [y, y] };
                    for (plane, wide) in colours.chunks(columns * rows).zip(&mut wide) {
                        blend_row(pair.map(|row| &plane[row * columns..][..columns]), halved[0], &mut line, wide);
                    }
                    self.convert_row(lumas, [&wide[0], &wide[1]], rgb);
                }
            },
        );
        Image::new(width, height, 3, Pixels::U8(rgb.into_flattened()))
    }

    /// The width and height of each plane of colour.
    pub fn colour_size(size: [usize; 2], halved: [bool; 2]) -> [usize; 2] {
        [0, 1].map(|axis| size[axis].div_ceil(1 + usize::from(halved[axis])))
    }

    /// One pixel, from its luma and its blue and red differences.
    #[inline]
    pub(crate) fn to_rgb(self, [luma, blue, red]: [u8; 3]) -> [u8; 3] {
        self.converter()(luma, BLEND * i16::from(blue), BLEND * i16::from(red))
    }

    #[inline(always)]
    fn convert_row(self, lumas: &[u8], [blues, reds]: [&[i16]; 2], rgb: &mut [[u8; 3]]) {
        let convert = self.converter();
        for (((pixel, &luma), &blue), &red) in rgb.iter_mut().zip(lumas).zip(blues).zip(reds) {
            *pixel = convert(luma, blue, red);
        }
    }

    /// It takes the colour differences times [`BLEND`].
    #[inline(always)]
    fn converter(self) -> impl Fn(u8, i16, i16) -> [u8; 3] {
        let (black, luma_steps, colour_steps) =
            if self.full_range { (0.0, 255.0, 255.0) } else { (16.0, 219.0, 224.0) };
        let [of_red, of_blue] = self.shares;
        let [red_gain, blue_gain] =
            self.shares.map(|share| 2.0 * (1.0 - share) * 255.0 / colour_steps / f32::from(BLEND));
        let [red_in_green, blue_in_green] = [of_red, of_blue].map(|share| share / (1.0 - of_red - of_blue));
        let luma_gain = 255.0 / luma_steps;
        #[inline(always)]
        move |luma, blue, red| {
            let luma = (f32::from(luma) - black) * luma_gain;
            let (blue, red) = (f32::from(blue - 128 * BLEND) * blue_gain, f32::from(red - 128 * BLEND) * red_gain);
            let byte = |level: f32| ((level + ROUNDER).to_bits() as i16).clamp(0, 255) as u8;
            [byte(luma + red), byte(luma - red_in_green * red - blue_in_green * blue), byte(luma + blue)]
        }
    }
}

/// Fills `wide` with a colour difference for each pixel of a row, times [`BLEND`]. `line` is working space.
#[inline(always)]
fn blend_row([nearer, further]: [&[u8]; 2], is_halved: bool, line: &mut [i16], wide: &mut [i16]) {
    let columns = nearer.len();
    for ((sum, &nearer), &further) in line[1..].iter_mut().zip(nearer).zip(further) {
        *sum = 3 * i16::from(nearer) + i16::from(further);
    }
    if !is_halved {
        return wide.iter_mut().zip(&line[1..=columns]).for_each(|(wide, sum)| *wide = 4 * sum);
    }
    (line[0], line[columns + 1]) = (line[1], line[columns]);
    for (((pair, left), own), right) in wide.as_chunks_mut().0.iter_mut().zip(&*line).zip(&line[1..]).zip(&line[2..]) {
        *pair = [3 * own + left, 3 * own + right];
    }
}
