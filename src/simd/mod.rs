//! The vector kernels. Each is written once, generic over the instruction set, which is chosen at
//! run time.

/// Evaluates `$body` with `$simd` bound to the best instruction set of this CPU.
///
/// Whatever `$body` calls must be `#[inline(always)]`, or it is compiled for the baseline CPU.
/// Keep `$body` to one call, since rustfmt does not look inside this macro.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::simd::level(), $simd => $body)
    };
}
pub(crate) use vectorized;

mod bytes;
mod elementary;
mod gradient;
mod matrix;
mod project;
#[cfg(test)]
mod tests;
mod width;

pub use bytes::summed_gaps;
pub use elementary::{exp2, ln, sin_cos};
pub use gradient::{Gradient, Loss, Side, Sums};
pub use matrix::{Matrix, PANEL, TILE, add_products, combine_rows, padded_square};
pub use project::{
    BLOCK, LANES, Pass, Projection, Vector, blocks, load, padded_columns, register, replace_lanes,
};
pub(crate) use width::with_width;
pub use width::{Narrow, Wide, Width, fits_registers};

#[inline(always)]
pub(crate) fn level() -> fearless_simd::Level {
    #[cfg(feature = "scalar")]
    return fearless_simd::Level::fallback();
    #[cfg(not(feature = "scalar"))]
    fearless_simd::Level::new()
}

/// The positions of each byte's set bits: stored whole, they list a mask without a branch.
/// For a mask that is already in bits, this is quicker than `compress`.
pub static SET_BITS: [[u32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut cell = 0;
    while cell < 256 * 8 {
        let (byte, bit) = (cell / 8, cell as u32 % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit;
        }
        cell += 1;
    }
    table
};

/// A short vector. Those of the usual windows need no allocation.
pub type Coordinates = tinyvec::TinyVec<[f32; 12]>;

/// The origin.
#[inline(always)]
pub fn zeros(dimension: usize) -> Coordinates {
    match tinyvec::ArrayVec::try_from_array_len([0.0; 12], dimension) {
        Ok(inline) => inline.into(),
        Err(_) => Coordinates::Heap(vec![0.0; dimension]),
    }
}

/// The dot product of two short vectors.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    // A sum for each lane, which the compiler may keep in a vector.
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let mut sums = [-0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let halves: [f32; 4] = std::array::from_fn(|lane| sums[lane] + sums[lane + 4]);
    let sum = (halves[0] + halves[2]) + (halves[1] + halves[3]);
    a_rest.iter().zip(b_rest).fold(sum, |sum, (a, b)| sum + a * b)
}

/// Adds `factor * b` to `a`.
#[inline(always)]
pub fn add_scaled(a: &mut [f32], factor: f32, b: &[f32]) {
    a.iter_mut().zip(b).for_each(|(a, b)| *a += factor * b);
}

/// Multiplies `a` by `factor`.
#[inline(always)]
pub fn scale(a: &mut [f32], factor: f32) {
    a.iter_mut().for_each(|a| *a *= factor);
}

/// Scales `a` to length 1 and returns its former length; or returns 0 if it has no direction.
#[inline(always)]
pub fn normalize(a: &mut [f32]) -> f32 {
    let length = dot(a, a).sqrt();
    if !length.is_normal() {
        return 0.0;
    }
    scale(a, length.recip());
    length
}
