//! Storage that starts at a cache line, so that no load of a whole vector spans two.

use std::ops::{Deref, DerefMut};

const LINE: usize = 64;

/// A value of fixed size.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct OnLine<T>(pub T);

/// A buffer. It skips the start of a plain allocation, which is quicker to get than an aligned one.
#[derive(Debug)]
pub struct Aligned<T> {
    values: Vec<T>,
    skipped: usize,
}

impl<T: Copy + Default> Aligned<T> {
    /// The values in a cache line.
    pub const PER_LINE: usize = LINE / size_of::<T>();

    /// So many zeros.
    pub fn zeros(length: usize) -> Self {
        let mut values = vec![T::default(); length + Self::PER_LINE];
        let skipped = values.as_ptr().align_offset(LINE).min(Self::PER_LINE);
        values.truncate(skipped + length);
        Self { values, skipped }
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.values[self.skipped..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values[self.skipped..]
    }
}
