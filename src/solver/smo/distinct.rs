//! The distinct windows of each series. Equal ones share a variable of the dual problem.

use rustc_hash::FxHashMap;

use crate::data::aligned::Aligned;
use crate::geometry::sample::Sample;
use crate::kernel::rows::{Expansion, STEP};
use crate::runtime::numbering::Numbering;
use crate::simd::BLOCK;

/// Those of the two series alternate, so that sums over them cancel early and round little.
pub struct Distinct {
    /// The windows, end to end.
    pub centres: Vec<f32>,
    /// How often each occurs in its series, negated for the second.
    pub multiples: Vec<f32>,
    dimension: usize,
    /// For each window of each series, the first distinct one of either series that equals it.
    firsts: [Vec<u32>; 2],
}

impl Distinct {
    /// Merges the windows of a sample that has no broken ones.
    pub fn new(sample: &Sample) -> Self {
        let (dimension, totals, passes) = (sample.dimension(), sample.totals, sample.passes());
        let mut numbering = Numbering::new(sample.count());
        let mut centres: Vec<f32> = Vec::with_capacity(sample.count() * dimension);
        let mut multiples: Vec<f32> = Vec::with_capacity(sample.count());
        let mut firsts = totals.map(Vec::with_capacity);
        // For a first window, the equal one of the other series.
        let mut twins = FxHashMap::default();
        for _ in (0..sample.count()).take_while(|&done| done == 0 || sample.control.running()) {
            // The series that is less far along goes next.
            let side = usize::from(firsts[0].len() * totals[1] > firsts[1].len() * totals[0]);
            let (window, label, fresh) = (firsts[side].len(), [1.0, -1.0][side], multiples.len());
            // Adding 0 makes both zeros one.
            centres.extend(passes[side].windows.columns.iter().map(|column| column[window] + 0.0));
            let (earlier, centre) = centres.split_at(fresh * dimension);
            let bits = centre.iter().map(|value| value.to_bits().into());
            let first = numbering.number(
                bits,
                |other| earlier[other * dimension..].starts_with(centre),
                fresh,
            );
            let is_twin = multiples.get(first).is_some_and(|multiple| multiple * label < 0.0);
            let own = if is_twin { *twins.entry(first).or_insert(fresh) } else { first };
            if own == fresh {
                multiples.push(label);
            } else {
                multiples[own] += label;
                centres.truncate(fresh * dimension);
            }
            firsts[side].push(first as u32);
        }
        // Even a job that was stopped has a score for every window.
        firsts.iter_mut().zip(totals).for_each(|(firsts, total)| firsts.resize(total, 0));
        Self { centres, multiples, dimension, firsts }
    }

    /// One window.
    pub fn centre(&self, index: usize) -> &[f32] {
        &self.centres[index * self.dimension..][..self.dimension]
    }

    /// A copy of some windows, by coordinate.
    pub fn columns(&self, chosen: impl ExactSizeIterator<Item = usize>) -> Columns {
        // An odd number of steps keeps the columns from competing for the same lines of the cache.
        let stride = chosen.len().next_multiple_of(BLOCK) + STEP;
        let mut columns = Columns { values: Aligned::zeros(stride * self.dimension), stride };
        let values = &mut *columns.values;
        for (place, index) in chosen.enumerate() {
            for (j, &value) in self.centre(index).iter().enumerate() {
                values[j * stride + place] = value;
            }
        }
        columns
    }

    /// The sum of some windows' rows, from their indices and weights.
    pub fn expansion(&self, weights: impl Iterator<Item = (usize, f32)>) -> Expansion {
        let mut expansion = Expansion::default();
        for (index, weight) in weights.filter(|&(_, weight)| weight != 0.0) {
            expansion.centres.extend_from_slice(self.centre(index));
            expansion.weights.push(weight);
        }
        expansion
    }

    /// The scores of each series' windows, followed by room for any vector kernel. Equal windows get
    /// equal scores, so that no cut parts them.
    pub fn spread(&self, scores: &[f32]) -> [Vec<f32>; 2] {
        self.firsts.each_ref().map(|firsts| {
            firsts.iter().map(|&first| scores[first as usize]).chain([0.0; BLOCK]).collect()
        })
    }
}

/// Windows by coordinate, with room for any vector kernel.
pub struct Columns {
    values: Aligned<f32>,
    stride: usize,
}

impl Columns {
    /// Each coordinate of all the windows.
    pub fn each(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.stride)
    }
}
