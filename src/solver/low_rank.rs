//! A kernel SVM whose cost is linear in the number of windows.
//!
//! The function is confined to the rows of a few hundred landmark windows (a Nyström
//! approximation), and the loss is the squared hinge, so that L-BFGS applies. Kernel values are
//! recomputed in each pass, not stored. A sample of the windows gives a preconditioner, after which
//! a few passes suffice.

use ndarray::{Array2, ArrayView2, linalg::general_mat_mul};

use super::lbfgs::{Evaluation, minimize};
use super::linear_svm::{SquaredHinge, penalty};
use crate::data::series::scattered;
use crate::data::windows::Windows;
use crate::geometry::sample::Sample;
use crate::geometry::whitener::inverse_cholesky;
use crate::kernel::rows::{Expansion, Kernel};
use crate::simd::{Gradient, Matrix, Pass, Projection, dot, padded_columns, padded_square};

/// Landmarks from each series. Each pass costs in proportion to them.
const LANDMARKS: usize = 128;
/// Windows whose kernel values are held at a time.
const RUN: usize = 128;
/// Runs of each series that the preconditioner is measured on: 16 windows per landmark.
const PROBES: usize = 16;
/// Keeps weights small where landmarks nearly coincide, and `f32` could not tell them apart.
const RIDGE: f64 = 1e-7;
/// The share of the objective left to gain at the end: less than confining the function loses.
const TOLERANCE: f64 = 1e-4;

/// The kernel values of a run of windows with each landmark, and last a row of ones.
struct Features<'a> {
    kernel: &'a Kernel,
    landmarks: &'a Expansion,
    rows: Vec<f32>,
}

impl Features<'_> {
    fn of_run(&mut self, pass: Pass, start: usize) -> Windows<'_, f32> {
        let count = RUN.min(pass.windows.count - start);
        let run = Windows::from_columns(
            pass.windows.columns.iter().map(|column| &column[start..]).collect(),
            count,
        );
        self.rows.fill(0.0);
        let mut rows = self.rows.as_chunks_mut::<RUN>().0.iter_mut();
        for (landmark, row) in self.landmarks.centres.chunks_exact(run.dimension()).zip(&mut rows) {
            self.kernel.add_rows(landmark, &[1.0], Pass { windows: &run, ..pass }, row);
        }
        rows.for_each(|ones| ones.fill(1.0));
        Windows::from_columns(
            self.rows.as_chunks::<RUN>().0.iter().map(|row| &row[..]).collect(),
            count,
        )
    }
}

/// Trains the SVM. Returns its function without the intercept, and whether it converged.
pub fn fit(sample: &Sample, kernel: &Kernel, c: f64) -> (Expansion, bool) {
    let (passes, control) = (sample.passes(), sample.control);
    let mut landmarks = Expansion::default();
    for Pass { windows, .. } in passes {
        scattered(windows.count, LANDMARKS).for_each(|window| landmarks.push(windows, window, 0.0));
    }
    let rank = landmarks.weights.len();
    let mut features =
        Features { kernel, landmarks: &landmarks, rows: vec![0.0; (rank + 1) * RUN] };

    // The penalty's Hessian is the landmarks' kernel matrix; the loss's is the features' Gram matrix.
    let columns = padded_columns(&landmarks.centres, sample.dimension());
    let centres = Windows::from_columns(columns.iter().map(Vec::as_slice).collect(), rank);
    let mut penalties = Array2::zeros((rank + 1, rank + 1));
    let weight = penalty(c, sample.count());
    for start in (0..rank).step_by(RUN) {
        let values = features.of_run(Pass { windows: &centres, control }, start);
        for (i, row) in values.columns[..rank].iter().enumerate() {
            (0..values.count).for_each(|j| penalties[[i, start + j]] = weight * f64::from(row[j]));
        }
    }
    let mut hessian = Array2::zeros((rank + 1, rank + 1));
    for pass in passes {
        let runs = scattered(pass.windows.count.div_ceil(RUN), PROBES);
        let share = 0.5
            / runs.clone().map(|run| RUN.min(pass.windows.count - run * RUN)).sum::<usize>() as f64;
        for run in runs.take_while(|_| control.running()) {
            let count = features.of_run(pass, run * RUN).count;
            let rows =
                ArrayView2::from_shape((rank + 1, RUN), &features.rows).expect("a row per feature");
            let rows = rows.split_at(ndarray::Axis(1), count).0.mapv(f64::from);
            general_mat_mul(share, &rows, &rows.t(), 1.0, &mut hessian);
        }
    }
    penalties.diag_mut().zip_mut_with(&hessian.diag(), |penalty, &size| *penalty += RIDGE * size);
    let curvature = padded_square(rank + 1, |i, j| hessian[[i, j]] + penalties[[i, j]]);
    let [forward, transposed] = inverse_cholesky(rank + 1, &curvature, 0.0, control);
    let penalties = Matrix::from_fn(rank + 1, |i, j| penalties[[i, j]]);

    let mut gradient = Gradient::new(rank + 1);
    let (last, converged) = minimize(rank + 1, TOLERANCE, control, |position| {
        let [mut weights, mut pull, mut slope] = [(); 3].map(|()| vec![0.0; rank + 1]);
        transposed.multiply(position, &mut weights);
        penalties.multiply(&weights, &mut pull);
        let mut value = f64::from(dot(&weights, &pull)) / 2.0;
        gradient.clear();
        for (pass, gain) in passes.into_iter().zip([1.0, -1.0]) {
            let (margin, share) = (
                Projection { filter: &weights, offset: 0.0, gain },
                1.0 / pass.windows.count as f64,
            );
            for start in pass.starts(RUN) {
                let run = Pass { windows: &features.of_run(pass, start), control };
                value += share / 4.0
                    * margin.accumulate::<SquaredHinge>(
                        run,
                        f64::from(gain) * share / 2.0,
                        &mut gradient,
                    );
            }
        }
        pull.iter_mut().zip(&gradient.windows).for_each(|(pull, &sum)| *pull -= sum as f32);
        forward.multiply(&pull, &mut slope);
        Evaluation { value, slope, model: weights }
    });
    (Expansion { weights: last.model[..rank].to_vec(), ..landmarks }, converged)
}
