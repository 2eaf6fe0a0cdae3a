use super::observations::Observations;
use super::scaling::Scaling;
use super::series::Series;
use super::testing::{for_cases, rows};
use super::windows::{Gathered, Shape};

#[test]
fn halves_split_each_channel() {
    let values: Vec<f64> = (0..10).map(f64::from).collect();
    let [first, second] = Series::new(&values, 2).unwrap().halves();
    assert!(first.each_channel().eq([&values[0..2], &values[5..7]]));
    assert!(second.each_channel().eq([&values[2..5], &values[7..10]]));
}

#[test]
fn typical_is_classical_without_gross_outliers() {
    for_cases(60, |draws| {
        let count = draws.size(1, 2000);
        let noise = draws.values(count);
        let with = |change: fn(usize, f64) -> f64| -> Vec<f64> {
            noise.iter().enumerate().map(|(t, &value)| change(t, value)).collect()
        };
        let skewed = with(|_, value| value * value);
        let sparse = with(|t, _| if t % 150 == 7 { 1e3 } else { 0.0 });
        let bursts = with(|t, value| if t % 20 < 5 { 1e3 + value } else { value });
        for values in [&noise, &skewed, &sparse, &bursts, &vec![0.1; count]] {
            assert_eq!(Scaling::typical(values), Scaling::classical(values));
        }
    });
}

#[test]
fn typical_leaves_out_just_the_gross_outliers() {
    for_cases(60, |draws| {
        let count = draws.size(100, 2000);
        let clean = draws.values(count);
        let mut values = clean.clone();
        for _ in 0..draws.size(1, 3) {
            let outlier = [100.0, -1e6, f64::MAX, f64::MIN][draws.size(0, 3)];
            values.insert(draws.size(0, count), outlier);
        }
        assert_eq!(Scaling::typical(&values), Scaling::classical(&clean));
    });
}

#[test]
fn windows_lie_between_the_gaps() {
    for_cases(90, |draws| {
        let (steps, rarity) = (draws.size(40, 300), draws.size(3, 100));
        let mut values = draws.values(steps);
        values.iter_mut().filter(|_| draws.size(1, rarity) == 1).for_each(|v| *v = f64::NAN);
        let shape = Shape { length: draws.size(1, 4), lag: draws.size(1, 3) };
        let observations = Observations::new(&values, 1).unwrap();
        let [first, second] = observations.series().halves();
        let present = (0..steps).filter(|&t| !values[t].is_nan()).collect::<Vec<_>>();
        let (early, late) = values.split_at(present[present.len() / 2]);
        for (series, values) in
            [(observations.series(), &values[..]), (first, early), (second, late)]
        {
            let spans = values.windows((shape.length - 1) * shape.lag + 1);
            let expected: Vec<Vec<f64>> = spans
                .filter(|span| span.iter().all(|value| !value.is_nan()))
                .map(|span| span.iter().copied().step_by(shape.lag).collect())
                .collect();
            let windows = series.windows(shape);
            assert_eq!(rows(&windows), expected);
            assert_eq!([windows.complete(), series.runs().count(shape)], [expected.len(); 2]);
            if let Some(copy) = Gathered::complete(&windows, 0) {
                assert_eq!(rows(&copy.windows()), expected);
            }
        }
    });
}
