//! Kernels between windows, and sums of their rows.

use fearless_simd::prelude::*;

use crate::data::aligned::OnLine;
use crate::data::windows::Windows;
use crate::simd::{BLOCK, LANES, Pass, Vector, exp2, load, vectorized};

/// Windows per step of a kernel loop.
pub const STEP: usize = LANES * VECTORS;
/// Vectors per step: few enough that distances and sums both stay in registers.
pub const VECTORS: usize = 2;

/// A few steps of a kernel loop, which are worked on together.
type Tile<S, const N: usize> = [[Vector<S>; VECTORS]; N];

/// Keeps `gamma` and its reciprocal finite in `f32`. Long before these ends, a kernel sees nothing,
/// or only whether windows are equal.
const GAMMA_RANGE: [f64; 2] = [1e-36, 1e20];
/// The largest value of a polynomial kernel, whose square still fits in an `f32`.
const MOST_POWER: f32 = 1e15;

/// A family of kernels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KernelKind {
    /// `exp(-gamma |a - b|²)`.
    Rbf,
    /// `exp(-gamma |a - b|₁)`.
    Laplacian,
    /// `(gamma a · b + constant)^degree`.
    Polynomial {
        /// The power.
        degree: u32,
        /// The constant.
        constant: f32,
    },
}

/// A kernel, in a frame's units.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    kind: KernelKind,
    /// Multiplies the sum over coordinates.
    factor: f32,
    /// Keeps a polynomial's base where sums of its powers cannot overflow.
    ceiling: f32,
}

impl Kernel {
    /// The kernel of a kind with this `gamma`.
    pub fn new(kind: KernelKind, gamma: f64) -> Self {
        let gamma = gamma.clamp(GAMMA_RANGE[0], GAMMA_RANGE[1]) as f32;
        match kind {
            KernelKind::Polynomial { degree, .. } => {
                Self { kind, factor: gamma, ceiling: MOST_POWER.powf(1.0 / degree as f32) }
            }
            _ => Self { kind, factor: -gamma * std::f32::consts::LOG2_E, ceiling: 0.0 },
        }
    }

    /// Adds one coordinate's part to `sums`.
    #[inline(always)]
    pub fn gather<S: Simd>(
        &self,
        sums: &mut [Vector<S>; VECTORS],
        a: [Vector<S>; VECTORS],
        b: [Vector<S>; VECTORS],
    ) {
        for v in 0..VECTORS {
            sums[v] = match self.kind {
                KernelKind::Rbf => (a[v] - b[v]).mul_add(a[v] - b[v], sums[v]),
                KernelKind::Laplacian => sums[v] + (a[v] - b[v]).abs(),
                KernelKind::Polynomial { .. } => a[v].mul_add(b[v], sums[v]),
            };
        }
    }

    /// The kernel's values, from the sums over all coordinates.
    #[inline(always)]
    fn finish<S: Simd, const N: usize>(&self, simd: S, mut sums: Tile<S, N>) -> Tile<S, N> {
        let KernelKind::Polynomial { degree, constant } = self.kind else {
            exp2(simd, self.factor, &mut sums);
            return sums;
        };
        for sum in sums.as_flattened_mut() {
            *sum = sum.mul_add(self.factor, constant).min(self.ceiling).max(-self.ceiling);
        }
        let mut powers = sums;
        for _ in 1..degree {
            for v in 0..N * VECTORS {
                powers.as_flattened_mut()[v] *= sums.as_flattened()[v];
            }
        }
        powers
    }

    /// Evaluates `job` with the kind known to the compiler, so that no loop has to ask for it.
    #[inline(always)]
    pub fn specialized<T>(&self, job: impl FnOnce(Self) -> T) -> T {
        match self.kind {
            KernelKind::Rbf => job(Self { kind: KernelKind::Rbf, ..*self }),
            KernelKind::Laplacian => job(Self { kind: KernelKind::Laplacian, ..*self }),
            KernelKind::Polynomial { .. } => job(*self),
        }
    }

    /// The kernel between a window and itself.
    pub fn diagonal(&self, window: &[f32]) -> f32 {
        let KernelKind::Polynomial { degree, constant } = self.kind else { return 1.0 };
        (self.factor * crate::simd::dot(window, window) + constant)
            .min(self.ceiling)
            .powi(degree as i32)
    }

    /// Writes the kernel's values between `centre` and some windows, in whole blocks.
    #[inline(always)]
    pub fn row<S: Simd>(&self, simd: S, centre: &[f32], columns: &[&[f32]], row: &mut [f32]) {
        self.specialized(
            #[inline(always)]
            |kernel| {
                for (index, row) in row.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
                    let mut parts = [[Vector::splat(simd, 0.0); VECTORS]; BLOCK / STEP];
                    for (column, &coordinate) in columns.iter().zip(centre) {
                        let [a, b, c, d] = load(simd, column, index * BLOCK);
                        let coordinate = [Vector::splat(simd, coordinate); VECTORS];
                        kernel.gather(&mut parts[0], [a, b], coordinate);
                        kernel.gather(&mut parts[1], [c, d], coordinate);
                    }
                    let values = kernel.finish(simd, parts);
                    for (value, lanes) in values.as_flattened().iter().zip(row.as_chunks_mut().0) {
                        value.store_array(lanes);
                    }
                }
            },
        );
    }

    /// Adds to `sums`, for each window, the weighted sum of its kernel values with `centres`, which
    /// lie end to end. `sums` must reach to the next multiple of [`STEP`].
    pub fn add_rows(&self, centres: &[f32], weights: &[f32], pass: Pass, sums: &mut [f32]) {
        let rows = Rows { centres, weights, mirrors: &mut [] };
        vectorized!(simd => self.add_rows_with::<_, false>(simd, rows, pass, 0, &[], sums));
    }

    /// Like [`add_rows`](Self::add_rows) where the windows are the centres, in half the time: each
    /// value serves both of its windows. Equal windows may get sums that differ by rounding.
    /// `weights` must be padded with zeros, as far as `sums`.
    pub fn add_own_rows(&self, centres: &[f32], weights: &[f32], pass: Pass, sums: &mut [f32]) {
        let Pass { windows, .. } = pass;
        for first in pass.starts(STEP) {
            let own = first..windows.count.min(first + STEP);
            let mut mirrors = [OnLine([0.0; LANES]); STEP];
            let rows = Rows {
                centres: &centres[first * windows.dimension()..],
                weights: &weights[own.clone()],
                mirrors: &mut mirrors,
            };
            // Among themselves, these windows get each value from the mirrors.
            let before = sums[own.clone()].to_vec();
            vectorized!(simd => self.add_rows_with::<_, true>(simd, rows, pass, first, weights, sums));
            for ((sum, before), OnLine(lanes)) in sums[own].iter_mut().zip(before).zip(mirrors) {
                *sum = before + lanes.iter().sum::<f32>();
            }
        }
    }

    /// Adds to the windows from `first` on. If `MIRRORED`, it also sums each row under `window_weights`.
    #[inline(always)]
    fn add_rows_with<S: Simd, const MIRRORED: bool>(
        &self,
        simd: S,
        rows: Rows,
        pass: Pass,
        first: usize,
        window_weights: &[f32],
        sums: &mut [f32],
    ) {
        self.specialized(
            #[inline(always)]
            |kernel| {
                for start in pass.starts(STEP).skip(first / STEP) {
                    let mut step = Step {
                        columns: &pass.windows.columns,
                        start,
                        weights: MIRRORED.then(
                            #[inline(always)]
                            || load(simd, window_weights, start),
                        ),
                        sums: load(simd, sums, start),
                    };
                    let mut rest = Rows { mirrors: &mut *rows.mirrors, ..rows };
                    // As many rows at a time as the registers hold.
                    if S::f32s::LEN == LANES {
                        kernel.add_tiles::<S, 4>(simd, &mut rest, &mut step);
                    } else {
                        kernel.add_tiles::<S, 2>(simd, &mut rest, &mut step);
                    }
                    kernel.add_tiles::<S, 1>(simd, &mut rest, &mut step);
                    for (sum, lanes) in
                        step.sums.iter().zip(sums[start..start + STEP].as_chunks_mut().0)
                    {
                        sum.store_array(lanes);
                    }
                }
            },
        );
    }

    /// Takes `N` rows at a time off `rows`, and adds them to a step.
    #[inline(always)]
    fn add_tiles<S: Simd, const N: usize>(&self, simd: S, rows: &mut Rows, step: &mut Step<S>) {
        let dimension = step.columns.len();
        while let Some((weights, rest)) = rows.weights.split_first_chunk::<N>() {
            let mut centres = [rows.centres; N];
            for centre in &mut centres {
                (*centre, rows.centres) = rows.centres.split_at(dimension);
            }
            rows.weights = rest;
            let mut parts = [[Vector::splat(simd, 0.0); VECTORS]; N];
            for (j, column) in step.columns.iter().enumerate() {
                let values = load(simd, column, step.start);
                for i in 0..N {
                    self.gather(
                        &mut parts[i],
                        values,
                        [Vector::splat(simd, centres[i][j]); VECTORS],
                    );
                }
            }
            let values = self.finish(simd, parts);
            for i in 0..N {
                for (sum, value) in step.sums.iter_mut().zip(values[i]) {
                    *sum = value.mul_add(weights[i], *sum);
                }
            }
            if let Some(weights) = step.weights {
                let mirrors = rows.mirrors.split_off_mut(..N).expect("each row has one");
                for i in 0..N {
                    let mut sum = Vector::load_array_ref(simd, &mirrors[i].0);
                    for v in 0..VECTORS {
                        sum = values[i][v].mul_add(weights[v], sum);
                    }
                    sum.store_array(&mut mirrors[i].0);
                }
            }
        }
    }
}

/// Weighted rows of a kernel.
struct Rows<'a> {
    centres: &'a [f32],
    weights: &'a [f32],
    /// The sums by lane of each row over the windows, if those have weights.
    mirrors: &'a mut [OnLine<[f32; LANES]>],
}

/// The [`STEP`] windows from `start` on.
struct Step<'a, S: Simd> {
    columns: &'a [&'a [f32]],
    start: usize,
    weights: Option<[Vector<S>; VECTORS]>,
    sums: [Vector<S>; VECTORS],
}

/// A weighted sum of a kernel's rows: the function that a kernel machine learns.
#[derive(Clone, Debug, Default)]
pub struct Expansion {
    /// The windows that the rows belong to, end to end.
    pub centres: Vec<f32>,
    /// One per centre.
    pub weights: Vec<f32>,
}

impl Expansion {
    /// Adds a window's row.
    pub fn push(&mut self, windows: &Windows<f32>, window: usize, weight: f32) {
        self.centres.extend(windows.columns.iter().map(|column| column[window]));
        self.weights.push(weight);
    }

    /// Its value at each window, followed by room for any vector kernel.
    pub fn scores(&self, kernel: &Kernel, pass: Pass) -> Vec<f32> {
        let mut scores = vec![0.0; pass.windows.count + BLOCK];
        kernel.add_rows(&self.centres, &self.weights, pass, &mut scores);
        scores
    }
}
