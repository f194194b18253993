//! Frames as camera drivers hand them over, and their depths.

use fewshot_augment::{Depth, Image, Intake, Mosaic, Pixels, RawFormat, RawFrame, Samples};

use crate::{assert_close, values};

fn read(bytes: &[u8], width: usize, height: usize, format: RawFormat) -> Image {
    Image::from_raw(RawFrame::new(bytes, width, height, format)).unwrap()
}

fn counts(counts: &[u16], bits: u8) -> Image {
    let bytes: Vec<u8> = counts.iter().flat_map(|count| count.to_le_bytes()).collect();
    read(&bytes, counts.len(), 1, RawFormat::Grey(Samples::Unpacked(bits)))
}

#[test]
fn raw_frames_lose_their_padding_and_byte_order() {
    let read = |bytes: &[u8], format, stride| Image::from_raw(RawFrame::new(bytes, 1, 2, format).stride(stride));
    assert_eq!(values(&read(&[1, 2, 3, 0, 4, 5, 6], RawFormat::Bgr8, 4).unwrap()), [3.0, 2.0, 1.0, 6.0, 5.0, 4.0]);
    assert_eq!(values(&read(&[1, 1, 0, 2, 0, 0], RawFormat::Grey16, 3).unwrap()), [257.0, 2.0]);
    for (length, stride) in [(5, 3), (7, 3), (4, 2), (6, usize::MAX)] {
        assert!(read(&vec![0; length], RawFormat::Rgb8, stride).is_err(), "{length} bytes in rows of {stride}");
    }
}

#[test]
fn packed_counts_come_out_unscaled() {
    let cases: [(Samples, u8, &[u8], &[u16]); 8] = [
        (Samples::Packed(10), 10, &[0x01, 0x08, 0xF0, 0x3F, 0x80], &[1, 2, 0x3FF, 0x200]),
        (Samples::Packed(12), 12, &[0xBC, 0x3A, 0x12], &[0xABC, 0x123]),
        (Samples::Packed(14), 14, &[0x01, 0x80, 0x00, 0xF0, 0xFF, 0x03, 0x80], &[1, 2, 0x3FFF, 0x2000]),
        (Samples::GigE(10), 10, &[0xFF, 0x12, 0x01], &[0x3FE, 5]),
        (Samples::GigE(12), 12, &[0xAB, 0x3C, 0x12], &[0xABC, 0x123]),
        (Samples::Mipi(10), 10, &[1, 2, 3, 0xFF, 0b11_10_01_00], &[4, 9, 14, 0x3FF]),
        (Samples::Mipi(12), 12, &[0xAB, 0x12, 0x3C], &[0xABC, 0x123]),
        (Samples::Mipi(14), 14, &[1, 0, 0, 0xFF, 0x81, 0x30, 0xFC], &[65, 2, 3, 0x3FFF]),
    ];
    for (samples, bits, bytes, expected) in cases {
        assert_eq!(read(bytes, expected.len(), 1, RawFormat::Grey(samples)), counts(expected, bits), "{samples:?}");
    }
    // A count over 12 bits, no such depth, and a row that ends within a byte.
    for samples in [Samples::Unpacked(12), Samples::Unpacked(0), Samples::Packed(200), Samples::Packed(12)] {
        assert!(Image::from_raw(RawFrame::new(&[0, 0x10], 1, 1, RawFormat::Grey(samples))).is_err(), "{samples:?}");
    }
}

#[test]
fn every_colour_layout_gives_rgb() {
    let (red, [y, u, v]) = ([255.0, 0.0, 0.0].repeat(4), [81, 90, 240]);
    assert_close(&values(&read(&[0, 0, 255, 9].repeat(4), 2, 2, RawFormat::Bgra8)), &red, 0.0, "BGRA");
    assert_close(&values(&read(&[y, u, y, v].repeat(2), 2, 2, RawFormat::Yuyv)), &red, 2.0, "YUYV");
    let nv12 = [y, y, 0, y, y, 0, u, v];
    let padded = Image::from_raw(RawFrame::new(&nv12, 2, 2, RawFormat::Nv12).stride(3)).unwrap();
    assert_close(&values(&padded), &red, 2.0, "NV12");

    let [r, g, b] = [4001_u16, 2002, 303];
    let mosaics = [
        (Mosaic::Rggb, [r, g, g, b]),
        (Mosaic::Bggr, [b, g, g, r]),
        (Mosaic::Grbg, [g, r, b, g]),
        (Mosaic::Gbrg, [g, b, r, g]),
    ];
    for (mosaic, cell) in mosaics {
        let image = read(&cell.map(u16::to_le_bytes).concat(), 2, 2, RawFormat::Bayer(mosaic, Samples::Unpacked(12)));
        assert_eq!((image.depth(), image.pixels()), (Depth::Bits(12), &Pixels::U16([r, g, b].repeat(4))));
    }
}

#[test]
fn every_colour_is_near_the_formula_of_bt601() {
    let levels = || (0..=255_u8).step_by(5);
    let pixels = Vec::from_iter(levels().flat_map(|y| levels().flat_map(move |u| levels().map(move |v| [y, u, y, v]))));
    let exact = pixels.iter().flat_map(|pixel| {
        let [y, u, _, v] = pixel.map(f32::from);
        let (y, u, v) = (1.164_383 * (y - 16.0), u - 128.0, v - 128.0);
        [y + 1.596_027 * v, y - 0.391_762 * u - 0.812_968 * v, y + 2.017_232 * u]
            .map(|level| level.clamp(0.0, 255.0))
            .repeat(2)
    });
    let found = read(pixels.as_flattened(), 2 * 52, 52 * 52, RawFormat::Yuyv);
    assert_close(&values(&found), &Vec::from_iter(exact), 0.6, "YUYV");
}

#[test]
fn every_mosaic_of_a_ramp_gives_the_ramp() {
    let (width, height) = (71, 7);
    let ramp = |x: usize, y: usize, channel: usize| (1000 * channel + (4 + 4 * channel) * x + 12 * y) as u16;
    let cells = [
        (Mosaic::Rggb, [0, 1, 1, 2]),
        (Mosaic::Bggr, [2, 1, 1, 0]),
        (Mosaic::Grbg, [1, 0, 2, 1]),
        (Mosaic::Gbrg, [1, 2, 0, 1]),
    ];
    for (mosaic, cell) in cells {
        let samples = (0..height).flat_map(|y| (0..width).map(move |x| ramp(x, y, cell[y % 2 * 2 + x % 2])));
        let bytes = Vec::from_iter(samples.flat_map(u16::to_le_bytes));
        let rgb = values(&read(&bytes, width, height, RawFormat::Bayer(mosaic, Samples::Unpacked(12))));
        for (y, x) in (1..height - 1).flat_map(|y| (1..width - 1).map(move |x| (y, x))) {
            let expected = [0, 1, 2].map(|channel| f32::from(ramp(x, y, channel)));
            assert_eq!(rgb[3 * (y * width + x)..][..3], expected, "{mosaic:?}");
        }
    }
}

#[test]
fn a_frame_meets_the_depth_of_its_cameras_training_files() {
    let image = |pixels| Image::new(2, 1, 1, pixels).unwrap();
    let twelve = counts(&[1000, 2000], 12);
    let (same, stretched) = (counts(&[1000, 2000], 16), counts(&[16004, 32007], 16));
    let cases = [
        (&twelve, &same),
        (&twelve, &stretched),
        (&same, &twelve),
        (&stretched, &twelve),
        (&twelve, &image(Pixels::F32(vec![1000.0, 2000.0]))),
        (&counts(&[0, 1023], 10), &image(Pixels::U8(vec![0, 255]))),
    ];
    for (delivered, trained) in cases {
        let intake = Intake::default().fit([Ok::<_, fewshot_augment::Error>(trained)]).unwrap();
        assert_eq!(&intake.match_depth(delivered.clone()), trained);
    }
}

#[test]
fn a_saved_frame_reads_back_with_its_depth() {
    let colour = read(&[0.5_f32, 2.0, -1.0].map(f32::to_le_bytes).concat(), 1, 1, RawFormat::Rgb(Samples::Float));
    let floats = Image::new(2, 1, 1, Pixels::F32(vec![-40.5, 900.25])).unwrap();
    let ten_bits = read(&[1, 2, 3, 0, 255, 3], 1, 1, RawFormat::Rgb(Samples::Unpacked(10)));
    let every_count: Vec<u16> = (0..1 << 14).collect();
    for image in [counts(&every_count, 14), counts(&[7, 60000], 16), ten_bits, floats, colour] {
        assert_eq!(Image::decode(&image.to_file().unwrap().0).unwrap(), image);
    }
}
