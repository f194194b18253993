//! The matrices of Winograd's F(m, 3), built at compile time from `N = m + 2` interpolation points.
//!
//! A tile of outputs is `Aᵀ [(G w Gᵀ) ⊙ (Bᵀ x B)] A`. The last point of each set is infinity.

/// The finite points. Those near ±1 in pairs of near reciprocals round least.
const fn points(n: usize) -> &'static [f64] {
    match n {
        4 => &[0.0, 1.0, -1.0],
        5 => &[0.0, 0.625, -0.625, 1.5],
        6 => &[0.0, 0.625, -0.625, 1.5, -1.5],
        _ => &[0.0, 1.0, -1.0, 0.5, -0.5, 2.0],
    }
}

/// The coefficients, lowest power first, of the polynomial with a root at each point but `skipped`.
const fn polynomial<const N: usize>(skipped: usize) -> [f64; N] {
    let mut coefficients = [0.0; N];
    coefficients[0] = 1.0;
    let mut root = 0;
    while root < N - 1 {
        let mut power = N;
        while root != skipped && power > 0 {
            power -= 1;
            let lower = if power > 0 { coefficients[power - 1] } else { 0.0 };
            coefficients[power] = lower - points(N)[root] * coefficients[power];
        }
        root += 1;
    }
    coefficients
}

/// `Bᵀ`
pub(super) const fn input<const N: usize>() -> [[f32; N]; N] {
    let mut matrix = [[0.0; N]; N];
    let mut cell = 0;
    while cell < N * N {
        matrix[cell / N][cell % N] = polynomial::<N>(cell / N)[cell % N] as f32;
        cell += 1;
    }
    matrix
}

/// The first `POWERS` powers of each point: `A`, or `G` when `weighted` by the interpolation's denominators.
pub(super) const fn powers<const N: usize, const POWERS: usize>(weighted: bool) -> [[f32; POWERS]; N] {
    let mut matrix = [[0.0; POWERS]; N];
    matrix[N - 1][POWERS - 1] = 1.0;
    let mut row = 0;
    while row < N - 1 {
        let (point, mut value) = (points(N)[row], 1.0);
        let mut other = 0;
        while weighted && other < N - 1 {
            if other != row {
                value /= point - points(N)[other];
            }
            other += 1;
        }
        let mut power = 0;
        while power < POWERS {
            matrix[row][power] = value as f32;
            value *= point;
            power += 1;
        }
        row += 1;
    }
    matrix
}

pub(super) const fn transposed<const R: usize, const C: usize>(matrix: [[f32; C]; R]) -> [[f32; R]; C] {
    let mut result = [[0.0; R]; C];
    let mut cell = 0;
    while cell < R * C {
        result[cell % C][cell / C] = matrix[cell / C][cell % C];
        cell += 1;
    }
    result
}
