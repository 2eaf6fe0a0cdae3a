//! The kernels by their definitions, for property tests.

use super::rows::KernelKind;
use crate::data::testing::score;

/// One kernel of each family.
pub const KINDS: [KernelKind; 3] =
    [KernelKind::Rbf, KernelKind::Laplacian, KernelKind::Polynomial { degree: 3, constant: 1.0 }];

/// The kernel between two windows.
pub fn kernel_value(kind: KernelKind, gamma: f64, a: &[f64], b: &[f64]) -> f64 {
    let distance = |power| a.iter().zip(b).map(|(a, b)| (a - b).abs().powi(power)).sum::<f64>();
    match kind {
        KernelKind::Rbf => (-gamma * distance(2)).exp(),
        KernelKind::Laplacian => (-gamma * distance(1)).exp(),
        KernelKind::Polynomial { degree, constant } => {
            (gamma * score(a, b) + f64::from(constant)).powi(degree as i32)
        }
    }
}
