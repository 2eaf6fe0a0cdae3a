//! The number of coordinates of a window, known to the compiler where it is small.

use fearless_simd::prelude::*;

/// A dimension, and the storage for one value per coordinate.
pub trait Width: Copy {
    /// Whether a kernel can keep a sum for each coordinate in registers.
    const NARROW: bool;
    /// One `T` per coordinate.
    type Each<T: Copy>: AsRef<[T]> + AsMut<[T]> + Clone;

    /// The values of `value` at each coordinate.
    fn each<T: Copy>(self, value: impl FnMut(usize) -> T) -> Self::Each<T>;
}

/// A small dimension, whose loops are unrolled and whose vectors need no allocation.
#[derive(Clone, Copy, Debug)]
pub struct Narrow<const DIMENSION: usize>;

/// Any dimension.
#[derive(Clone, Copy, Debug)]
pub struct Wide(pub usize);

impl<const DIMENSION: usize> Width for Narrow<DIMENSION> {
    const NARROW: bool = true;
    type Each<T: Copy> = [T; DIMENSION];

    #[inline(always)]
    fn each<T: Copy>(self, value: impl FnMut(usize) -> T) -> [T; DIMENSION] {
        std::array::from_fn(value)
    }
}

impl Width for Wide {
    const NARROW: bool = false;
    type Each<T: Copy> = Vec<T>;

    #[inline(always)]
    fn each<T: Copy>(self, value: impl FnMut(usize) -> T) -> Vec<T> {
        (0..self.0).map(value).collect()
    }
}

/// Whether this CPU has the registers for a [`Narrow`] kernel of this dimension to gain.
pub fn fits_registers(dimension: usize) -> bool {
    dimension <= 6 || vectorized!(simd => native_lanes(simd)) >= super::LANES
}

#[inline(always)]
fn native_lanes<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

/// Evaluates `$body` with `$width` bound to the [`Width`] of a dimension.
macro_rules! with_width {
    ($dimension:expr, $width:ident => $body:expr) => {
        $crate::simd::with_width!($dimension, $width => $body; 2 3 4 5 6 8 9 12)
    };
    ($dimension:expr, $width:ident => $body:expr; $($narrow:literal)*) => {
        match $dimension {
            $($narrow if $crate::simd::fits_registers($narrow) => {
                let $width = $crate::simd::Narrow::<$narrow>;
                $body
            })*
            dimension => {
                let $width = $crate::simd::Wide(dimension);
                $body
            }
        }
    };
}
pub(crate) use with_width;
