use fewshot_augment::{Depth, Error, Image, Intake, Pixels, Region, Transform};

use crate::{registry, values};

const SIDE: usize = 40;

/// A gentle slope of counts from `level`, with `spots` of (x, y, width, height, count) laid on it.
fn thermal(level: u16, spots: &[(usize, usize, usize, usize, u16)]) -> Image {
    let mut counts: Vec<u16> = (0..SIDE * SIDE).map(|pixel| level + (pixel % SIDE) as u16).collect();
    for &(x, y, width, height, count) in spots {
        (y..y + height).for_each(|row| counts[row * SIDE + x..][..width].fill(count));
    }
    Image::new(SIDE, SIDE, 1, Pixels::U16(counts)).unwrap()
}

fn fit(intake: Intake, frames: &[Image]) -> Intake {
    intake.fit(frames.iter().map(Ok::<_, Error>)).unwrap()
}

#[test]
fn one_window_keeps_levels_apart() {
    let frames = [thermal(6800, &[]), thermal(6900, &[])];
    let intake = fit(Intake::default(), &frames);
    let [cool, warm] = frames.map(|frame| intake.apply(&frame, 0).unwrap().unit_samples());
    assert!(cool.iter().zip(warm).all(|(cool, warm)| warm - cool > 0.55));
}

#[test]
fn dead_pixels_clusters_and_lines_do_not_set_the_window() {
    let dead = [(0, 0, 5, 1, 65535), (38, 38, 2, 2, 0), (10, 10, 1, 1, 30000), (20, 0, 1, SIDE, 0)];
    let range = |spots| fit(Intake::default(), &[thermal(6800, spots)]).range().unwrap();
    assert_eq!(range(&dead), range(&[]));
}

#[test]
fn a_small_hot_spot_in_one_frame_is_not_clipped() {
    let mut frames = vec![thermal(6800, &[]); 200];
    frames[57] = thermal(6800, &[(0, 12, 3, 3, 9000)]);
    let intake = fit(Intake::default(), &frames);
    assert!(intake.range().unwrap().contains(&9100.0));
    assert_eq!(intake.outside_window(&frames[57]), 0.0);
    assert_eq!(intake.outside_window(&thermal(6800, &[(0, 0, SIDE, 10, 20000)])), 0.25);
}

#[test]
fn missing_readings_take_their_neighbours_level() {
    let mut degrees: Vec<f32> = (0..100).map(|pixel| if pixel < 50 { -20.0 } else { 30.0 }).collect();
    let whole = Image::new(10, 10, 1, Pixels::F32(degrees.clone())).unwrap();
    (degrees[3], degrees[77], degrees[99]) = (f32::INFINITY, f32::NAN, f32::MIN);
    let holed = Image::new(10, 10, 1, Pixels::F32(degrees)).unwrap();
    let intake = fit(Intake::default(), std::slice::from_ref(&holed));
    assert_eq!(intake.range(), Some(-25.0..=35.0));
    assert_eq!(intake.apply(&holed, 0).unwrap(), intake.apply(&whole, 0).unwrap());
}

#[test]
fn bytes_pass_unchanged_and_other_depths_are_refused() {
    let bytes = Image::new(2, 1, 1, Pixels::U8(vec![100, 110])).unwrap();
    let intake = fit(Intake::default(), std::slice::from_ref(&bytes));
    assert_eq!(intake.apply(&bytes, 0).unwrap(), bytes);
    let counts = thermal(100, &[]);
    assert!(matches!(intake.apply(&counts, 0), Err(Error::Depth { found: Depth::Bits(16), expected: Depth::Bits(8) })));
    assert!(matches!(intake.fit([Ok(&counts), Ok(&bytes)]), Err(Error::Depth { .. })));
    let chosen = fit(Intake::default().window(0.0..=4000.0), std::slice::from_ref(&counts));
    assert_eq!((chosen.range(), fit(chosen, &[bytes]).range()), (Some(0.0..=4000.0), Some(0.0..=255.0)));
    assert!(Intake::default().apply(&counts, 0).unwrap_err().to_string().contains("need a window"));
}

#[test]
fn the_region_and_mask_bound_the_window_and_survive_saving() {
    let frame = thermal(6800, &[(0, 0, 8, 8, 50000), (20, 20, 8, 8, 40000)]);
    let mask = thermal(6800, &[(20, 20, 8, 8, 0)]);
    let intake = fit(Intake::default().region(Region::new(10, 10, 20, 25)).mask(&mask), std::slice::from_ref(&frame));
    assert!(*intake.range().unwrap().end() < 6840.0);
    assert_eq!(intake.outside_window(&frame), 0.0);
    let taken = intake.apply(&frame, 0).unwrap();
    assert_eq!((taken.width(), taken.height()), (20, 25));
    assert_eq!(values(&taken).iter().filter(|&&level| level == 0.0).count(), 64);
    assert_eq!(*registry().load::<Intake>(&intake.to_part().unwrap()).unwrap(), intake);
}

#[test]
fn a_region_and_a_mask_follow_the_view_to_another_resolution() {
    let frame = thermal(6800, &[(20, 20, 8, 8, 7000)]);
    let sized = |width, height| fewshot_augment::Resize::new(width, height).apply(&frame, 0).unwrap();
    let region = Intake::default().region(Region::new(21, 21, 6, 6));
    for intake in [region.clone(), region.clone().mask(&thermal(6800, &[(0, 0, 24, SIDE, 0)]))] {
        let intake = fit(intake.window(6800.0..=7000.0), std::slice::from_ref(&frame));
        let [small, large] =
            [sized(SIDE, SIDE), sized(2 * SIDE, 2 * SIDE)].map(|frame| intake.apply(&frame, 0).unwrap());
        let mean = |image: &Image| values(image).iter().sum::<f32>() / values(image).len() as f32;
        assert!(large.width() == 12 && (mean(&large) - mean(&small)).abs() < 0.02);
        let message = intake.apply(&sized(2 * SIDE, SIDE), 0).unwrap_err().to_string();
        assert!(message.contains("80×40") && message.contains("40×40"), "{message}");
    }
    assert!(region.fit([Ok::<_, Error>(frame.clone()), Ok(sized(80, 80))]).is_err());
}

#[test]
fn unusable_settings_are_refused() {
    let frame = thermal(6800, &[]);
    let speck = Image::new(1, 1, 1, Pixels::U8(vec![255])).unwrap();
    let cases = [
        (Intake::default().region(Region::new(30, 0, 20, 5)), "does not fit in a 40×40"),
        (Intake::default().mask(&speck), "it is 1×1, but the frame is 40×40"),
        (Intake::default().mask(&thermal(0, &[(0, 0, SIDE, SIDE, 0)])), "hides every pixel"),
        (Intake::default().window(5.0..=5.0), "rising range"),
    ];
    for (intake, reason) in cases {
        let message = intake.fit([Ok::<_, Error>(&frame)]).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
    let mut part = fit(Intake::default(), &[frame]).to_part().unwrap();
    part.config["fitted"]["high"] = 0.into();
    assert!(matches!(registry().load::<Intake>(&part), Err(Error::Part(fewshot_augment::PartError::Damaged { .. }))));
}

#[test]
fn frames_are_halved_while_they_keep_the_least_side() {
    let ramp = Image::new(8, 4, 1, Pixels::U8((0..32).map(|n| 2 * n).collect())).unwrap();
    let reduced = |least_side| Intake::default().reduce_to(least_side).reduce_to(1).apply(&ramp, 0).unwrap();
    assert_eq!(reduced(2).pixels(), &Pixels::U8(vec![9, 13, 17, 21, 41, 45, 49, 53]));
    assert_eq!([reduced(3), reduced(usize::MAX)], [ramp.clone(), ramp]);
}

/// Saved models were fitted on frames that fast_image_resize halved, and it rounds after each axis.
#[test]
fn halving_rounds_down_the_columns_and_then_along_the_rows() {
    for (width, height, channels) in [(4, 4, 1), (38, 6, 3), (130, 20, 1), (20, 130, 3)] {
        let sample = |x: usize, y: usize, channel: usize| (x * x * 31 + y * 57 + x * y * 13 + channel * 101) % 256;
        let image = |width: usize, height: usize, sample: &dyn Fn(usize, usize, usize) -> usize| {
            let samples = (0..width * height * channels)
                .map(|n| sample(n / channels % width, n / channels / width, n % channels) as u8);
            Image::new(width, height, channels, Pixels::U8(samples.collect())).unwrap()
        };
        let column = |x, y, channel| (sample(x, 2 * y, channel) + sample(x, 2 * y + 1, channel)).div_ceil(2);
        let block = |x, y, channel| (column(2 * x, y, channel) + column(2 * x + 1, y, channel)).div_ceil(2);
        let halved = Intake::default().reduce_to(width.min(height) / 2).apply(&image(width, height, &sample), 0);
        assert_eq!(halved.unwrap(), image(width / 2, height / 2, &block));
    }
}

#[test]
fn a_jpeg_gives_the_same_frame_whether_it_or_the_intake_reduces_it() {
    let both_ways = |jpeg: &[u8], least_side| {
        let intake = Intake::default().reduce_to(least_side);
        let [whole, reduced] = [usize::MAX, intake.least_side()].map(|side| Image::decode_reduced(jpeg, side).unwrap());
        assert!(reduced.width() < whole.width());
        [whole, reduced].map(|frame| intake.apply(&frame, 0).unwrap())
    };
    let wave = |n: usize| {
        (128.0 + 90.0 * ((n / 3 % 256) as f32 / 40.0 + (n / 768) as f32 / 30.0 + (n % 3) as f32).sin()) as u8
    };
    let (grainy, mut jpeg) = (Vec::from_iter((0..256 * 192 * 3).map(|n| wave(n) + (n * n % 23) as u8)), Vec::new());
    jpeg_encoder::Encoder::new(&mut jpeg, 85).encode(&grainy, 256, 192, jpeg_encoder::ColorType::Rgb).unwrap();
    for least_side in [48, 40, 24, 10] {
        let [a, b] = both_ways(&jpeg, least_side).map(|frame| frame.unit_samples());
        let error = a.iter().zip(&b).map(|(a, b)| (a - b).abs()).sum::<f32>() / a.len() as f32;
        assert!(a.len() == b.len() && error < 2.0 / 255.0, "off by {error} at {least_side}");
    }
    // Odd sizes round alike.
    for name in ["progressive", "ink", "turned-6"] {
        let jpeg = std::fs::read(crate::fixture(&format!("files/{name}.jpg"))).unwrap();
        for [a, b] in [3, 2].map(|least_side| both_ways(&jpeg, least_side)) {
            assert_eq!((a.width(), a.height()), (b.width(), b.height()));
        }
    }
    // A region is in the whole frame's pixels.
    assert_eq!(Intake::default().reduce_to(8).region(Region::new(0, 0, 9, 9)).least_side(), usize::MAX);
}
