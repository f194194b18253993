//! Makes RGB of luma and two colour differences, as video codecs and most cameras hold colour.

use crate::error::require;
use crate::{Image, Pixels, Result, vectorised};

/// The sum of the weights with which four samples of colour are blended.
const BLEND: i16 = 16;
/// Levels are worked out with so many bits behind the point. All fits 16 bits, of which a vector holds many.
const FRACTION: u32 = 5;

/// A standard for 8-bit luma and colour differences.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Yuv {
    /// The shares of red and of blue in luma.
    pub shares: [f32; 2],
    /// Whether luma runs from 0 to 255, and not from 16 to 235.
    pub full_range: bool,
}

/// A row of pixels on its way to RGB.
struct Row {
    lumas: Vec<u8>,
    /// The blue and the red differences times [`BLEND`], for each pair of pixels.
    colours: [Vec<[i16; 2]>; 2],
}

impl Yuv {
    /// That of standard-definition video, and of any that names none.
    pub const BT601: Self = Self { shares: [0.299, 0.114], full_range: false };
    pub(crate) const JPEG: Self = Self { full_range: true, ..Self::BT601 };

    /// The width and height of each plane of colour, where that is `halved` across and down, or not.
    pub fn colour_size(size: [usize; 2], halved: [bool; 2]) -> [usize; 2] {
        [0, 1].map(|axis| size[axis].div_ceil(1 + usize::from(halved[axis])))
    }

    /// The picture in a plane of luma, followed by planes of blue and red differences. Colour is interpolated between its
    /// samples, as a JPEG decoder does it. Fails if the bytes do not fit.
    pub fn planes_to_image(self, bytes: &[u8], size @ [width, height]: [usize; 2], halved: [bool; 2]) -> Result<Image> {
        let [columns, rows] = Self::colour_size(size, halved);
        let fits = !bytes.is_empty() && bytes.len() == width * height + 2 * columns * rows;
        require(fits, "raw frame", || format!("{} bytes are not the planes of {width}×{height} pixels", bytes.len()))?;
        let ((lumas, colours), mut line) = (bytes.split_at(width * height), vec![0; columns + 2]);
        let pixels = self.by_rows(
            size,
            #[inline(always)]
            |y, row| {
                row.lumas.copy_from_slice(&lumas[y * width..][..width]);
                let further = if y % 2 == 0 { (y / 2).saturating_sub(1) } else { (y / 2 + 1).min(rows - 1) };
                let pair = if halved[1] { [y / 2, further] } else { [y, y] };
                for (plane, wide) in colours.chunks(columns * rows).zip(&mut row.colours) {
                    blend_row(pair.map(|y| &plane[y * columns..][..columns]), halved[0], &mut line, wide);
                }
            },
        );
        Image::new(width, height, 3, pixels)
    }

    pub(super) fn read_yuyv(self, bytes: &[u8], size @ [width, _]: [usize; 2]) -> Pixels {
        self.by_rows(
            size,
            #[inline(always)]
            |y, row| {
                let bytes = &bytes[2 * width * y..];
                row.lumas.iter_mut().zip(bytes.as_chunks().0).for_each(|(to, &[luma, _])| *to = luma);
                row.share_colours(bytes.as_chunks().0.iter().map(|&[_, blue, _, red]| [blue, red]));
            },
        )
    }

    pub(super) fn read_nv12(self, bytes: &[u8], size @ [width, height]: [usize; 2]) -> Pixels {
        self.by_rows(
            size,
            #[inline(always)]
            |y, row| {
                row.lumas.copy_from_slice(&bytes[y * width..][..width]);
                row.share_colours(bytes[(height + y / 2) * width..].as_chunks().0.iter().copied());
            },
        )
    }

    /// One pixel, from its luma and its blue and red differences.
    pub(crate) fn to_rgb(self, [luma, blue, red]: [u8; 3]) -> [u8; 3] {
        let mut pixel = [0; 3];
        self.converter()(&mut pixel, luma, BLEND * i16::from(blue), BLEND * i16::from(red));
        pixel
    }

    fn by_rows(self, [width, height]: [usize; 2], mut fill: impl FnMut(usize, &mut Row)) -> Pixels {
        let mut row = Row { lumas: vec![0; width], colours: [0, 1].map(|_| vec![[0; 2]; width.div_ceil(2)]) };
        let (mut rgb, convert) = (Vec::with_capacity(width * height), self.converter());
        vectorised(
            #[inline(always)]
            move || {
                for y in 0..height {
                    fill(y, &mut row);
                    rgb.resize((y + 1) * width, [0; 3]);
                    let colours = row.colours[0].as_flattened().iter().zip(row.colours[1].as_flattened());
                    for ((pixel, &luma), (&blue, &red)) in rgb[y * width..].iter_mut().zip(&row.lumas).zip(colours) {
                        convert(pixel, luma, blue, red);
                    }
                }
                Pixels::U8(rgb.into_flattened())
            },
        )
    }

    /// It takes the colour differences times [`BLEND`]. It fills a pixel, since returning one defeats the vector code.
    #[inline(always)]
    fn converter(self) -> impl Fn(&mut [u8; 3], u8, i16, i16) {
        let (black, luma_steps, colour_steps) = if self.full_range { (0, 255.0, 255.0) } else { (16, 219.0, 224.0) };
        let [of_red, of_blue] = self.shares;
        let [red, blue] = self.shares.map(|share| 2.0 * (1.0 - share) * 255.0 / colour_steps);
        let in_green = [red * of_red, blue * of_blue].map(|gain| gain / (1.0 - of_red - of_blue));
        // A product keeps its high 16 bits. Luma comes to it with 7 bits behind the point, and colour with 8.
        let fixed = |gain: f32, bits: u32| (gain * (1 << (16 + FRACTION - bits)) as f32 + 0.5) as i16;
        let [red_gain, blue_gain, red_in_green, blue_in_green] =
            [red, blue, in_green[0], in_green[1]].map(|gain| fixed(gain, 8));
        let luma_gain = fixed(255.0 / luma_steps, 7);
        #[inline(always)]
        move |pixel, luma, blue, red| {
            let times = |value: i16, gain: i16| ((i32::from(value) * i32::from(gain)) >> 16) as i16;
            let luma = times((i16::from(luma) - black) << 7, luma_gain) + (1 << (FRACTION - 1));
            let (blue, red) = ((blue - 128 * BLEND) * (256 / BLEND), (red - 128 * BLEND) * (256 / BLEND));
            let byte = |level: i16| (level >> FRACTION).clamp(0, 255) as u8;
            let green = luma - times(red, red_in_green) - times(blue, blue_in_green);
            *pixel = [byte(luma + times(red, red_gain)), byte(green), byte(luma + times(blue, blue_gain))];
        }
    }
}

impl Row {
    /// Gives each pair of pixels one blue and red difference.
    #[inline(always)]
    fn share_colours(&mut self, differences: impl Iterator<Item = [u8; 2]>) {
        let [blues, reds] = &mut self.colours;
        for ((blues, reds), [blue, red]) in blues.iter_mut().zip(reds).zip(differences) {
            (*blues, *reds) = ([BLEND * i16::from(blue); 2], [BLEND * i16::from(red); 2]);
        }
    }
}

/// Fills `wide` with a colour difference for each pixel of a row. `line` is working space.
///
/// A halved sample lies between two pixels, so for each pixel the nearer sample counts three times the further.
#[inline(always)]
fn blend_row([nearer, further]: [&[u8]; 2], is_halved: bool, line: &mut [i16], wide: &mut [[i16; 2]]) {
    let columns = nearer.len();
    for ((sum, &nearer), &further) in line[1..].iter_mut().zip(nearer).zip(further) {
        *sum = 3 * i16::from(nearer) + i16::from(further);
    }
    if !is_halved {
        return wide.as_flattened_mut().iter_mut().zip(&line[1..]).for_each(|(wide, sum)| *wide = 4 * sum);
    }
    (line[0], line[columns + 1]) = (line[1], line[columns]);
    for (((pair, left), own), right) in wide.iter_mut().zip(&*line).zip(&line[1..]).zip(&line[2..]) {
        *pair = [3 * own + left, 3 * own + right];
    }
}
