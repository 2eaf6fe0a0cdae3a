//! Arithmetic without rounding, for the decisions that floating point cannot make.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::Float;

/// The sign of the sum of the products of the pairs.
pub fn sign_of_dot(factors: impl Iterator<Item = (f64, f64)>) -> Ordering {
    let products: Vec<(i128, i32)> = factors
        .map(|(a, b)| [a, b].map(mantissa_and_exponent))
        .map(|[a, b]| (i128::from(a.0) * i128::from(b.0), a.1 + b.1))
        .filter(|&(mantissa, _)| mantissa != 0)
        .collect();
    let lowest = products.iter().map(|&(_, exponent)| exponent).min().unwrap_or(0);
    let aligned = products.iter().map(|&(mantissa, e)| BigInt::from(mantissa) << (e - lowest));
    aligned.sum::<BigInt>().cmp(&BigInt::ZERO)
}

/// The integers with `value == mantissa * 2^exponent`.
fn mantissa_and_exponent(value: f64) -> (i64, i32) {
    let (mantissa, exponent, sign) = value.integer_decode();
    (i64::from(sign) * mantissa as i64, exponent.into())
}

/// The orientation of a simplex: the sign of the determinant of its edges from the first corner.
pub fn sign_of_determinant(corners: &[Vec<f64>]) -> Ordering {
    // One column per coordinate, each in the unit of its finest value.
    let column = |j: usize| {
        let parts: Vec<_> = corners.iter().map(|corner| mantissa_and_exponent(corner[j])).collect();
        let lowest = parts.iter().map(|&(_, exponent)| exponent).min().unwrap_or(0);
        let whole =
            |&(mantissa, exponent): &(i64, i32)| BigInt::from(mantissa) << (exponent - lowest);
        parts[1..].iter().map(|part| whole(part) - whole(&parts[0])).collect()
    };
    let columns: Vec<Vec<BigInt>> = (0..corners.len() - 1).map(column).collect();
    determinant(&columns.iter().map(Vec::as_slice).collect::<Vec<_>>()).cmp(&BigInt::ZERO)
}

fn determinant(columns: &[&[BigInt]]) -> BigInt {
    if let [column] = columns {
        return column[0].clone();
    }
    let cofactor = |skipped: usize| {
        let others = columns.iter().enumerate().filter(|&(j, _)| j != skipped);
        let minor = determinant(&others.map(|(_, column)| &column[1..]).collect::<Vec<_>>());
        &columns[skipped][0] * if skipped.is_multiple_of(2) { minor } else { -minor }
    };
    (0..columns.len()).map(cofactor).sum()
}

/// The largest power of two up to `size`, but one whose reciprocal is normal too; 1 for 0.
pub fn unit_of(size: f64) -> f64 {
    const EXPONENT: u64 = 0x7FF << 52;
    if size > 0.0 { f64::from_bits(size.clamp(1e-300, 1e300).to_bits() & EXPONENT) } else { 1.0 }
}
