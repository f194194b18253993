//! Rows without a peer, which show cliffs. Times are for one image, or for a thousand pixels where sides are named.

use std::sync::Arc;

use fewshot_core::augment::{self, Affine, Blur, Gamma, HistogramMatch, Intake, Noise, Resize, Vignette};
use fewshot_core::ndarray::Array2;
use fewshot_core::report::Page;
use fewshot_core::source::Source;
use fewshot_core::stream::Stream;
use fewshot_core::{Classifier, Embedder, Evaluation, Head, Image, Knn, Memory, Model, Part, Progress, Prototypes};
use fewshot_core::{Dataset, Registry, Transform, classify_all, embed_all};
use fewshot_nn::Architecture::{Dinov2Small, ResNet18, Vgg16};
use fewshot_proto::{Learner, Ridge};
use pseudo_metric::adapt::Adapter;
use pseudo_metric::{Candidate, Ranker, Table};

use crate::inference::{embedding, paper_model};
use crate::inputs::{camera_frame, folder, jpeg, open, thermal_frame};
use crate::{Work, noise};

pub(crate) fn rows() -> Vec<Work> {
    let mut rows = networks();
    for [width, height] in [[97, 97], [640, 480], [4000, 3000]] {
        rows.extend(images(width, height));
    }
    for images in [500, 5000] {
        rows.extend(models(images));
    }
    for images in [1000, 10_000] {
        rows.extend(test_sets(images));
    }
    rows
}

fn networks() -> Vec<Work> {
    let mut rows = Vec::new();
    for (architecture, [width, height], batch) in [
        (Vgg16, [84, 84], 1),
        (Vgg16, [97, 97], 1),
        (Vgg16, [320, 320], 1),
        (Vgg16, [200, 61], 1),
        (Vgg16, [84, 84], 3),
        (Vgg16, [84, 84], 200),
        (ResNet18, [97, 97], 1),
        (ResNet18, [320, 320], 1),
        (ResNet18, [97, 97], 3),
        (ResNet18, [97, 97], 200),
        (Dinov2Small, [98, 98], 1),
        (Dinov2Small, [322, 322], 1),
    ] {
        let (name, items) =
            (format!("size {architecture} {width}x{height} batch {batch}"), batch * width * height / 1000);
        rows.push(Work::new(name, items, move || embedding(architecture, [width, height], batch, true)));
    }
    rows.push(Work::new("size vgg16 84x84 batch 1, one thread", 7, || {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let run = embedding(Vgg16, [84, 84], 1, true);
        move || pool.install(&run)
    }));
    for (kind, channels) in [("grey", 1), ("colour", 3)] {
        rows.push(Work::new(format!("size classify a {kind} frame, vgg16"), 1, move || {
            let (model, frames) = (paper_model(false), [noise(640, 480, channels, 0)]);
            move || model.classify(&frames).unwrap()
        }));
    }
    rows
}

fn images(width: usize, height: usize) -> Vec<Work> {
    type Make<T> = fn(&Image) -> T;
    type Frame = fn(usize, usize) -> Image;
    let (name, items) = (|what: &str| format!("size {what} {width}x{height}"), width * height / 1000);
    let (colour, thermal): (Frame, Frame) = (camera_frame, thermal_frame);
    let png: Make<Vec<u8>> = |frame| frame.to_png().unwrap();
    let files = [("jpeg", colour, jpeg as Make<_>), ("png", colour, png), ("16-bit png", thermal, png)];
    let decoding = files.map(|(format, frame, encode)| {
        Work::new(name(&format!("decode {format}")), items, move || {
            let file = encode(&frame(width, height));
            move || Image::decode(&file).unwrap()
        })
    });
    let transforms: [(&str, _, Make<Box<dyn Transform>>); 9] = [
        ("16-bit intake", thermal, |frame| Box::new(Intake::default().fit([augment::Result::<_>::Ok(frame)]).unwrap())),
        ("16-bit resize", thermal, |_| Box::new(Resize::new(84, 84))),
        ("resize", colour, |_| Box::new(Resize::new(84, 84))),
        ("rotate", colour, |_| Box::new(Affine::default().rotation(10.0))),
        ("blur", colour, |_| Box::new(Blur::new(2.0))),
        ("noise", colour, |_| Box::new(Noise::new(0.02))),
        ("vignette", colour, |_| Box::new(Vignette::new(0.3))),
        ("gamma", colour, |_| Box::new(Gamma::new(1.8))),
        ("histogram match", colour, |_| {
            Box::new(HistogramMatch::fit(&[noise(9, 9, 3, 0)], &[noise(9, 9, 3, 1)]).unwrap())
        }),
    ];
    let transforming = transforms.map(|(what, frame, transform)| {
        Work::new(name(what), items, move || {
            let frame = frame(width, height);
            let transform = transform(&frame);
            move || transform.apply(&frame, 0).unwrap()
        })
    });
    decoding.into_iter().chain(transforming).collect()
}

/// An image's own samples, so that no network hides the time of what follows it.
struct Samples;

impl Embedder for Samples {
    fn embed(&self, images: &[Image]) -> fewshot_core::Result<Array2<f32>> {
        let samples = images.iter().flat_map(|image| Resize::new(24, 24).apply(image, 0).unwrap().unit_samples());
        Ok(Array2::from_shape_vec((images.len(), 24 * 24), samples.collect()).unwrap())
    }

    fn to_part(&self) -> fewshot_core::Result<Part> {
        Ok(Part::new("samples", &())?)
    }
}

/// A pattern for each class, under noise.
fn patterns(images: usize, classes: usize, seed: u64) -> Memory {
    Memory::new((0..images).map(|index| {
        let pattern = Resize::new(24, 24).apply(&noise(4, 4, 1, (index % classes) as u64), 0).unwrap();
        (Noise::new(0.2).apply(&pattern, seed << 32 | index as u64).unwrap(), (index % classes).to_string())
    }))
}

fn fit(head: impl Head + 'static, data: &dyn Dataset) -> Model {
    Model::params(Arc::new(Samples), head).fit(data).unwrap()
}

fn models(images: usize) -> Vec<Work> {
    let name = |what: &str| format!("size {what}, {images} support images of {} classes", images / 50);
    let data = move || patterns(images, images / 50, 0);
    type NewHead = fn() -> Arc<dyn Head>;
    let heads: [(&str, NewHead); 3] = [
        ("prototypes", || Arc::new(Prototypes::euclidean())),
        ("knn", || Arc::new(Knn::new(5))),
        ("ridge", || Arc::new(Ridge::gaussian(0.1, 0.5))),
    ];
    let mut rows = Vec::new();
    for (kind, head) in heads {
        rows.push(Work::new(name(&format!("fit {kind}")), images, move || {
            let data = data();
            move || fit(head(), &data)
        }));
        rows.push(Work::new(name(&format!("classify one frame by {kind}")), 1, move || {
            let (model, frames) = (fit(head(), &data()), [noise(24, 24, 1, 0)]);
            move || model.classify(&frames).unwrap()
        }));
    }
    rows.push(Work::new(name("fit the fast learner"), images, move || {
        let data = data();
        move || Learner::fast().size(32).fit(&data).unwrap()
    }));
    rows.push(Work::new(name("add a class"), images, move || {
        let (model, more) = (fit(Prototypes::euclidean(), &data()), patterns(20, 2, 1));
        move || model.add("new", &more, &Progress::default()).unwrap()
    }));
    rows.push(Work::new(name("save and load"), images, move || {
        let (model, folder) = (fit(Prototypes::euclidean(), &data()), tempfile::tempdir().unwrap());
        let mut registry = Registry::default();
        fewshot_core::register(&mut registry);
        registry.register::<dyn Embedder>("samples", |_, _| Ok(Arc::new(Samples)));
        move || {
            model.save(folder.path().join("model")).unwrap();
            Model::load(folder.path().join("model"), &registry).unwrap()
        }
    }));
    rows
}

/// Candidates of rising quality for images of ten classes in turn, of which these are labelled.
fn ranker(features: &Array2<f32>, known: &[usize]) -> Ranker {
    let mut ranker =
        Ranker::params().known_labels(known.iter().map(|&image| (image, image % 10))).fit(features.view()).unwrap();
    for number in 0..31 {
        let guess = |image: usize| if (image * 7 + number) % 62 < 30 + number { image % 10 } else { image / 10 % 10 };
        let probability = |(image, class)| if class == guess(image) { 0.82 } else { 0.02 };
        let probabilities = Array2::from_shape_fn((features.nrows(), 10), probability);
        ranker.add(Candidate::new(number.to_string(), probabilities).unwrap()).unwrap();
    }
    ranker
}

fn test_sets(images: usize) -> Vec<Work> {
    let name = |what: &str| format!("size {what}, {images} images");
    let both = move || (fit(Prototypes::euclidean(), &patterns(200, 10, 0)), patterns(images, 10, 1));
    vec![
        Work::new(name("list and classify a folder"), images, move || {
            let (model, folder) = (both().0, folder(&noise(24, 24, 1, 0).to_png().unwrap(), images));
            move || classify_all(&model, &open(&folder), &Progress::default()).unwrap()
        }),
        Work::new(name("evaluate"), images, move || {
            let (model, test) = both();
            move || Evaluation::of_model(&model, &test, &Progress::default()).unwrap()
        }),
        Work::new(name("report with t-SNE"), images, move || {
            let ((model, test), progress) = (both(), Progress::default());
            let evaluation = Evaluation::of_model(&model, &test, &progress).unwrap();
            move || Page::new("").evaluation(&model, &test, &evaluation, &progress).unwrap().to_html()
        }),
        Work::new(name("watch"), images, move || {
            let (model, test) = both();
            move || {
                let mut stream = Stream::new(Arc::new(model.clone()));
                (0..images).flat_map(|index| stream.push(test.image(index).unwrap(), index as f64).unwrap()).count()
            }
        }),
        Work::new(name("adapt"), images, move || {
            let (model, test) = both();
            let darker = |index| Gamma::new(3.0).apply(&test.image(index).unwrap(), 0).unwrap();
            let target = Memory::unlabelled((0..images).map(darker));
            move || Adapter::default().adapt(&model, &target).unwrap()
        }),
        Work::new(name("rank 31 candidates, ask for 20 labels and rank again"), images, move || {
            let (model, test) = both();
            let features = embed_all(&model, &test, &Progress::default()).unwrap();
            move || {
                let asked = ranker(&features, &[]).ask(20).unwrap();
                ranker(&features, &asked).rank().unwrap()
            }
        }),
        Work::new(name("follow a folder that is full already"), images, move || {
            let folder = folder(&noise(24, 24, 1, 0).to_png().unwrap(), images);
            move || Source::params(folder.path()).once(true).open().unwrap().count()
        }),
        Work::new(name("read a CSV of 512 features"), images, move || {
            let (file, row) =
                (tempfile::NamedTempFile::with_suffix(".csv").unwrap(), ["0.1234567"; 512].join(",") + "\n");
            std::fs::write(&file, row.repeat(images)).unwrap();
            move || Table::read(&file).unwrap()
        }),
    ]
}
