//! Sorting that can be stopped, and integer keys that sort as floats do.

use crate::runtime::cancel::Control;

/// Sorts by `key`, looking at the stop flag between pieces that each take milliseconds.
pub fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Copy, control: &Control) {
    const PIECE: usize = 1 << 20;
    if items.len() <= PIECE {
        items.sort_unstable_by_key(key);
    } else if control.running() {
        let (low, _, high) = items.select_nth_unstable_by_key(items.len() / 2, key);
        sort_by_key(low, key, control);
        sort_by_key(high, key, control);
    }
}

/// An integer that orders as `value` does. Both zeros get one key.
#[inline]
pub fn float_key(value: f64) -> i64 {
    flip_negative((value + 0.0).to_bits() as i64)
}

/// The inverse of [`float_key`].
#[inline]
pub fn key_float(key: i64) -> f64 {
    f64::from_bits(flip_negative(key) as u64)
}

#[inline]
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}
