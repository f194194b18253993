//! The matrix product, from rten-gemm.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
pub(super) use rten_tensor::Matrix;
use rten_tensor::MatrixLayout;
use rten_tensor::storage::Alloc;

use super::buffer;

thread_local!(static GEMM: GemmExecutor = GemmExecutor::new());

/// A right-hand side laid out for the processor's kernel.
pub(super) type Packed = PackedBMatrix<f32>;

/// A view whose rows start `row_stride` apart.
pub(super) fn matrix(data: &[f32], rows: usize, columns: usize, row_stride: usize) -> Matrix<'_, f32> {
    Matrix::from_slice_with_strides([rows, columns], data, [row_stride, 1]).expect("the kernel sized this buffer")
}

/// Takes packed weights' memory as we take all other.
struct Reserve;

impl Alloc for Reserve {
    fn alloc<T>(&self, capacity: usize) -> Vec<T> {
        buffer::reserve(capacity)
    }

    fn dealloc<T>(&self, _: Vec<T>) {}
}

pub(super) fn pack(b: Matrix<f32>) -> Packed {
    GEMM.with(|gemm| gemm.prepack_b_in(Reserve, b))
}

/// `out = a · b`
pub(super) fn multiply(out: &mut [f32], a: Matrix<f32>, b: &Packed) {
    product(out, a, GemmInputB::Packed(b), 0.0);
}

/// `out += aᵀ · b`
pub(super) fn add_transposed_product(out: &mut [f32], a: Matrix<f32>, b: Matrix<f32>) {
    if a.cols() > 1 {
        return product(out, a.transposed(), GemmInputB::Unpacked(b), 1.0);
    }
    // rten-gemm cuts a result of one row by the number of threads, and rounds differently at the cuts.
    for row in 0..a.rows() {
        out.iter_mut().enumerate().for_each(|(column, sum)| *sum += a[[row, 0]] * b[[row, column]]);
    }
}

fn product(out: &mut [f32], a: Matrix<f32>, b: GemmInputB<f32>, beta: f32) {
    let options = GemmOptions { beta, ..GemmOptions::default() };
    GEMM.with(|gemm| gemm.gemm(out, GemmInputA::Unpacked(a), b, options)).expect("the kernel sized these matrices");
}
