use ndarray::ArrayView2;
use pathfinding::kuhn_munkres::kuhn_munkres;
use pathfinding::matrix::Matrix;

use crate::stats::row_argmax;

/// Gives each cluster (a row of `gain`) a class (a column) so that the total gain is highest.
///
/// This is a linear assignment: exact, and cubic in the classes. No class is given twice while another is free;
/// clusters left over after that each take their best class.
pub fn match_clusters(gain: ArrayView2<f64>) -> Vec<usize> {
    // The solver needs a total order, so gains become integers with 48 bits.
    let largest = gain.fold(f64::MIN_POSITIVE, |largest, gain| largest.max(gain.abs()));
    let assign = |gain: ArrayView2<f64>| {
        let whole = |place| (gain[place] / largest * 2_f64.powi(48)) as i64;
        kuhn_munkres(&Matrix::from_fn(gain.nrows(), gain.ncols(), whole)).1
    };
    if gain.is_empty() {
        return Vec::new();
    } else if gain.nrows() <= gain.ncols() {
        return assign(gain);
    }
    let mut classes = row_argmax(gain);
    assign(gain.t()).into_iter().enumerate().for_each(|(class, cluster)| classes[cluster] = class);
    classes
}
