//! Benchmarks of the kernels and of whole matrices. `benches/compare` runs them.
#![allow(missing_docs)]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use ndarray::{Array2, ArrayView2};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rand_distr::StandardNormal;
use teledist::features::filter::*;
use teledist::features::sketch::*;
use teledist::features::table::*;
use teledist::kernels::*;
use teledist::*;

fn autoregression(steps: usize, seed: u64) -> Vec<f64> {
    let (mut rng, phi, mut value) = (StdRng::seed_from_u64(seed), (seed % 8) as f64 / 10.0, 0.0);
    let next = |_| {
        value = phi * value + (1.0 - phi * phi).sqrt() * rng.sample::<f64, _>(StandardNormal);
        value
    };
    (0..steps).map(next).collect()
}

fn kernels(criterion: &mut Criterion) {
    let (control, shape) = (&Control::default(), Shape { length: 4, lag: 1 });
    let values = [1, 6].map(|seed| autoregression(10_000, seed));
    let pair = values.each_ref().map(|values| Series::new(values, 1).unwrap());
    let units = vec![Scaling { centre: 0.0, spread: 1.0 }];
    let measure =
        |series: Series| Moments::new(&series.windows(shape), units.clone(), 4.0, control);
    let whitener = Whitener::new(pair.map(measure).each_ref(), 4, &units, 1e-9, control);
    let frame = Frame::new(pair, units.clone(), control);
    let sample = frame.sample(&[0], shape, control);
    let plane = Plane { normal: [0.5; 4].into_iter().collect(), offset: 0.7, gap: 0.0 };
    let (cut, sorted) = (plane.cut(&whitener), pair.map(|series| Sorted::new(series, control)));
    let witness = frame.witness(&cut, &[0]);

    let mut group = criterion.benchmark_group("kernel");
    group.throughput(Throughput::Elements(sample.count() as u64));
    group.bench_function("sort", |b| b.iter(|| pair.map(|series| Sorted::new(series, control))));
    group.bench_function("moments", |b| b.iter(|| pair.map(measure)));
    group.bench_function("widest_gap", |b| b.iter(|| sorted[0].widest_gap(&sorted[1])));
    group.bench_function("sweep", |b| {
        let axes = [[1.0, 0.0, 0.0, 0.0].as_slice(), &[0.0, 1.0, 0.0, 0.0]];
        b.iter(|| sweep(&sample, &whitener, axes, 0.0, &mut Vec::new()));
    });
    group.bench_function("ascent_step", |b| {
        let schedule = Schedule { wide: 0.3, narrow: 0.3, steps: 1, stride: 0.4 };
        b.iter(|| climb(&sample, &whitener, &mut [plane.clone()], schedule));
    });
    group.bench_function("best_cut", |b| b.iter(|| best_cut(&sample, cut.projection(3.0))));
    let transform = ChannelTransform {
        standardization: Standardization::Pooled,
        magnitudes: false,
        smoothing: 1,
    };
    let filter = Filter { taps: (0..4).map(|delay| (0, delay, 0.5)).collect(), transform, span: 4 };
    let filter_bank = FilterBank::new(vec![[units[0]; 2]], vec![filter; 16]).unwrap();
    let segments = [0, 1].map(|series| Segment { series, steps: 0..10_000 });
    // The number of thresholds, and the number of cells of hinge sums and of extremes.
    for (name, threshold_count, hinge_count, extreme_count) in [
        ("table_counts", 8, 0, 0),
        ("table_hinge_sums", 0, 32, 0),
        ("table_extremes", 0, 0, 32),
        ("table_all_cells", 8, 32, 32),
    ] {
        let thresholds =
            Array2::from_shape_fn((16, threshold_count), |(_, rank)| rank as f32 - 3.5);
        let (series, thresholds) = (pair.map(|series| series.view()), thresholds.view());
        group.bench_function(name, |b| {
            b.iter(|| {
                let table = Table {
                    totals: &mut [0; 32],
                    counts: &mut [0; 256][..32 * threshold_count],
                    hinge_sums: &mut [[0.0; 2]; 32][..hinge_count],
                    extremes: &mut [[f32::INFINITY, f32::NEG_INFINITY]; 32][..extreme_count],
                };
                let mut runner = Runner { threads: 1, watch: &mut |_| {} };
                filter_bank.count(&series, &segments, thresholds, table, &mut runner).unwrap();
            });
        });
    }
    group.bench_function("sketch_pairs", |b| {
        let counts: Vec<u8> = StdRng::seed_from_u64(0).random_iter().take(200 * 2048).collect();
        let counts = ArrayView2::from_shape((200, 2048), &counts).unwrap();
        let sketches = Sketches { counts, present: None };
        let metric = SketchMetric { groups: vec![(512, 1.0); 4], reduction: Reduction::Sum };
        let mut out = vec![0.0; Layout::Within.cells(200)];
        b.iter(|| {
            metric.fill_matrix(
                sketches,
                None,
                &mut out,
                &mut Runner { threads: 1, watch: &mut |_| {} },
            )
        });
    });
    group.bench_function("count", |b| b.iter(|| witness.gap(pair, shape, control)));
}

fn matrix(criterion: &mut Criterion, name: &str, hypothesis: impl Hypothesis, steps: usize) {
    let values: Vec<_> = (0..12).map(|seed| autoregression(steps, seed)).collect();
    let series: Vec<_> = values.iter().map(|values| Series::new(values, 1).unwrap()).collect();
    let mut out = vec![0.0; Layout::Within.cells(series.len())];
    let telescope = Telescope::new(hypothesis);
    let mut runner = Runner { threads: 1, watch: &mut |_| {} };
    let mut group = criterion.benchmark_group("matrix");
    group.sample_size(10).throughput(Throughput::Elements(out.len() as u64));
    group.bench_function(format!("{name}/{steps}"), |b| {
        b.iter(|| telescope.matrix(&series, Layout::Within, &mut out, &mut runner).unwrap());
    });
}

fn matrices(criterion: &mut Criterion) {
    for steps in [1000, 10_000] {
        matrix(criterion, "halfspace", Halfspace::default(), steps);
        matrix(criterion, "exact", Halfspace { exact_dimension: 2, ..Halfspace::default() }, steps);
        matrix(criterion, "linear_svm", LinearSvm { c: 1.0 }, steps);
        matrix(criterion, "perceptron", Perceptron, steps);
    }
    let kind = KernelKind::Rbf;
    matrix(
        criterion,
        "kernel_svm",
        KernelSvm { kind, c: 1.0, gamma: None, approximate: None },
        1000,
    );
    matrix(criterion, "mmd", Mmd { kind, bandwidth: None, approximate: None }, 1000);
    matrix(criterion, "distributional", Distributional { levels: 6, scale: None }, 1000);
}

criterion_group!(benches, kernels, matrices);
criterion_main!(benches);
