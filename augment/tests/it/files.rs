use std::fs;

use fewshot_augment::{Depth, Error, Frames, Image, Pixels, Summary, is_image_file};

use crate::{assert_close, files_in, fixture, values};

#[test]
fn files_arrive_as_pillow_displays_them() {
    for file in files_in(&fixture("files")) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let found = Image::open(&file).unwrap();
        let expected = Image::open(fixture(&format!("displayed/{name}.png"))).unwrap();
        assert_eq!((found.width(), found.depth()), (expected.width(), Depth::Bits(8)), "{name}");
        let lossy = name.ends_with(".jpg") || name == "jpeg.tif" || name == "lossy.webp";
        assert_close(&values(&found), &values(&expected), if lossy { 8.0 } else { 0.0 }, name);
    }
}

#[test]
fn stray_bytes_around_a_jpegs_segments_do_no_harm() {
    let whole = fs::read(fixture("files/colour.jpg")).unwrap();
    let tables = whole.windows(2).position(|marker| marker == [0xFF, 0xDB]).unwrap();
    let padded = [&whole[..tables], &[1, 2, 3, 4, 5], &whole[tables..], &[0; 100]].concat();
    assert_eq!(Image::decode(&padded).unwrap(), Image::decode(&whole).unwrap());
}

#[test]
fn a_stack_gives_its_pages_in_any_order_and_no_thumbnail() {
    for name in ["stack.tif", "big-stack.tif"] {
        let frames = Frames::open(fixture(name)).unwrap();
        assert_eq!(frames.len(), 3);
        for page in [2, 0, 1] {
            let counts = (0..19 * 13).map(|pixel| 6800 + 100 * page + pixel).collect();
            assert_eq!(frames.get(page.into()).unwrap().pixels(), &Pixels::U16(counts));
        }
        assert!(frames.get(3).unwrap_err().to_string().contains("no frame 3 among 3"));
    }
}

#[test]
fn a_half_written_stack_keeps_its_whole_pages() {
    let folder = tempfile::tempdir().unwrap();
    let (bytes, path) = (fs::read(fixture("stack.tif")).unwrap(), folder.path().join("stack.tif"));
    fs::write(&path, &bytes[..bytes.len() - 100]).unwrap();
    let readable: Vec<bool> = Frames::open(&path).unwrap().iter().map(|frame| frame.is_ok()).collect();
    assert_eq!(readable, [true, true, false]);
}

#[test]
fn counts_keep_their_units() {
    let signed = Image::open(fixture("signed.tif")).unwrap();
    assert_eq!((signed.depth(), values(&signed)[0]), (Depth::Float, -200.0));

    let counts: Vec<u16> = (0..4096).collect();
    let bytes = counts.iter().flat_map(|count| count.to_be_bytes());
    let twelve_bits = Image::decode(&b"P5 64 64 4095\n".iter().copied().chain(bytes).collect::<Vec<_>>()).unwrap();
    assert_eq!((twelve_bits.depth(), twelve_bits.pixels()), (Depth::Bits(12), &Pixels::U16(counts)));
}

#[test]
fn a_summary_is_in_the_files_own_terms() {
    let summary = |name| Summary::open(fixture(name)).unwrap();
    assert_eq!(summary("files/ink.tif").channels, 4);
    assert_eq!(summary("files/one-bit.png").max, 1.0);
    assert_eq!((summary("files/turned-6.jpg").width, summary("files/turned-6.jpg").height), (13, 19));
    let (stored, shown) = (summary("files/white-is-zero.tif"), summary("displayed/white-is-zero.tif.png"));
    assert_eq!(stored.max, 255.0 - shown.min);
}

/// A file of FLIR's own format with 2×2 sensor counts.
pub fn flir_file(counts: &[u8]) -> Vec<u8> {
    let mut flir = vec![0; 128];
    let mut put = |at: usize, bytes: &[u8]| flir[at..at + bytes.len()].copy_from_slice(bytes);
    put(0, b"FFF\0");
    put(20, &[100u32, 64, 1].map(u32::to_be_bytes).concat());
    put(64, &[0, 1]);
    put(76, &[96, 32 + counts.len() as u32].map(u32::to_be_bytes).concat());
    put(96, &[2, 0, 2, 0, 2, 0]);
    [&flir, counts].concat()
}

/// A JPEG with 2×2 sensor counts, in a FLIR file that is cut into two segments.
pub fn radiometric_jpeg(counts: &[u8]) -> Vec<u8> {
    let flir = flir_file(counts);
    let mut jpeg = fs::read(fixture("files/colour.jpg")).unwrap();
    for (index, piece) in [(1, &flir[70..]), (0, &flir[..70])] {
        let length = (piece.len() as u16 + 10).to_be_bytes();
        jpeg.splice(2..2, [&[0xFF, 0xE1][..], &length, b"FLIR\0", &[1, index, 1], piece].concat());
    }
    jpeg
}

#[test]
fn a_radiometric_jpeg_gives_its_counts() {
    let counts = [7000u16, 7001, 7020, 6990];
    let png = |counts: [u16; 4]| Image::new(2, 2, 1, Pixels::U16(counts.into())).unwrap().to_png().unwrap();
    for embedded in [counts.map(u16::to_le_bytes).concat(), png(counts), png(counts.map(u16::swap_bytes))] {
        assert_eq!(Image::decode(&radiometric_jpeg(&embedded)).unwrap().pixels(), &Pixels::U16(counts.into()));
    }
    assert!(Image::decode(&radiometric_jpeg(&[0; 6])).unwrap_err().to_string().contains("FLIR"));
}

#[test]
fn content_decides_the_format_and_errors_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name)
    };
    let png = fs::read(fixture("source.png")).unwrap();
    for name in ["frame.JPG", "frame"] {
        assert!(is_image_file(write(name, &png)));
        assert_eq!(Image::open(folder.path().join(name)).unwrap(), Image::decode(&png).unwrap());
    }
    for note in ["BMW line, night shift", "P1 valve was open", ""] {
        assert!(!is_image_file(write("notes.txt", note.as_bytes())));
    }
    let empty = write("empty.PNG", b"");
    assert!(is_image_file(&empty));
    let Err(Error::File { path, cause }) = Image::open(&empty) else { panic!("an empty file was read") };
    assert!(path == empty && matches!(*cause, Error::UnknownFormat));
}
