use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

use crate::linalg::{normalise_rows, product};
use crate::stats::{mean, sizes};

/// Few enough for a class of a handful of images to be its own neighbourhood.
const NEAREST: usize = 5;

/// Links each image with its nearest others, and with those to which it is among the nearest.
pub(super) struct Neighbours(Vec<Vec<usize>>);

impl Neighbours {
    /// Links two or more points, by angle or by distance.
    pub(super) fn new(points: ArrayView2<f64>, by_angle: bool) -> Self {
        let mut points = points.mapv(|value| value as f32);
        if by_angle {
            normalise_rows(&mut points);
        }
        let half_squares = points.map_axis(Axis(1), |point| point.dot(&point) / 2.0);
        let count = NEAREST.min(points.nrows() - 1);
        let products = product(points.view(), points.t());
        let nearest_to = |image| {
            let distances = &half_squares - &products.row(image);
            let mut others: Vec<_> = distances.into_iter().enumerate().filter(|other| other.0 != image).collect();
            others.select_nth_unstable_by(count - 1, |a, b| a.1.total_cmp(&b.1));
            others[..count].iter().map(|other| other.0).collect()
        };
        let nearest: Vec<Vec<usize>> = (0..points.nrows()).into_par_iter().map(nearest_to).collect();
        let mut links = nearest.clone();
        for (image, others) in nearest.iter().enumerate() {
            others.iter().for_each(|&other| links[other].push(image));
        }
        Self(links)
    }

    /// Each row, averaged with the mean of its neighbours' rows.
    pub(super) fn smooth(&self, values: ArrayView2<f64>) -> Array2<f64> {
        let mut smoothed = &values * 0.5;
        for (mut row, others) in smoothed.rows_mut().into_iter().zip(&self.0) {
            others.iter().for_each(|&other| row.scaled_add(0.5 / others.len() as f64, &values.row(other)));
        }
        smoothed
    }

    /// The share of an image's neighbours that have its label.
    fn purity(&self, labels: &[usize], image: usize) -> f64 {
        mean(self.0[image].iter().map(|&other| f64::from(labels[other] == labels[image])))
    }

    /// The mean of that over the images of one class.
    pub(super) fn class_purity(&self, labels: &[usize], class: usize) -> f64 {
        mean((0..labels.len()).filter(|&image| labels[image] == class).map(|image| self.purity(labels, image)))
    }

    /// The share of links that join like labels, and that share if the labels were dealt at random.
    pub(super) fn agreement(&self, labels: &[usize], classes: usize) -> (f64, f64) {
        let chance = sizes(labels, classes).into_iter().map(|size| (size as f64 / labels.len() as f64).powi(2)).sum();
        (mean((0..labels.len()).map(|image| self.purity(labels, image))), chance)
    }

    /// How well labels follow the features: 1 if no link joins two classes, 0 at chance or for a single class.
    pub(super) fn separation(&self, labels: &[usize], classes: usize) -> f64 {
        let (observed, chance) = self.agreement(labels, classes);
        if chance < 1.0 { (observed - chance) / (1.0 - chance) } else { 0.0 }
    }
}
