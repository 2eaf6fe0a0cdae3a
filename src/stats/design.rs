//! The group and the stratum of each row, and the permutations that keep rows in their strata.
//!
//! An *assignment* lists the rows of each group in turn, except those of the largest group.

use std::ops::Range;

use rand::{Rng, RngExt};

use crate::error::{Result, require};

/// Labels that are exchangeable within strata.
#[derive(Debug)]
pub struct Design {
    /// The rows, sorted by stratum and then by group.
    rows: Vec<u32>,
    /// The group of each entry of `rows`. Groups are numbered by increasing size.
    groups: Vec<u32>,
    /// The range of each stratum in `rows`, and where its rows of the largest group start.
    strata: Vec<(Range<usize>, usize)>,
    group_sizes: Vec<usize>,
    /// The indices into `rows` that make up an assignment.
    assigned_indices: Vec<u32>,
}

impl Design {
    /// Takes the label of each row, counted from 0 with none unused, and its stratum.
    pub fn new(labels: &[i64], strata: &[i64]) -> Result<Self> {
        let is_valid = |&label: &i64| (0..labels.len() as i64).contains(&label);
        require(
            labels.len() == strata.len() && labels.iter().all(is_valid),
            "each row needs a stratum, and a label below the number of rows",
        )?;
        let mut sizes = vec![0; labels.iter().max().map_or(0, |&label| label as usize + 1)];
        labels.iter().for_each(|&label| sizes[label as usize] += 1);
        require(sizes.len() > 1 && !sizes.contains(&0), "two or more groups must have rows")?;
        let mut by_size: Vec<usize> = (0..sizes.len()).collect();
        by_size.sort_by_key(|&label| sizes[label]);
        let mut ranks = vec![0; sizes.len()];
        by_size.iter().zip(0..).for_each(|(&label, rank)| ranks[label] = rank);

        let get_group = |row: u32| ranks[labels[row as usize] as usize];
        let mut rows: Vec<u32> = (0..labels.len() as u32).collect();
        rows.sort_by_key(|&row| (strata[row as usize], get_group(row)));
        let groups: Vec<u32> = rows.iter().map(|&row| get_group(row)).collect();
        let (largest, mut end) = (sizes.len() as u32 - 1, 0);
        let locate = |stratum: &[u32]| {
            let range = end..end + stratum.len();
            end = range.end;
            let split = range.start + groups[range.clone()].partition_point(|&x| x < largest);
            (range, split)
        };
        let strata = rows.chunk_by(|&a, &b| strata[a as usize] == strata[b as usize]);
        let strata = strata.map(locate).collect();
        let assigned_indices = select_assigned_indices(&groups, largest);
        let group_sizes = by_size.iter().map(|&label| sizes[label]).collect();
        Ok(Self { rows, groups, strata, group_sizes, assigned_indices })
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// The number of rows in each group, in the order of an assignment.
    pub fn group_sizes(&self) -> &[usize] {
        &self.group_sizes
    }

    /// The number of rows in an assignment.
    pub fn assignment_length(&self) -> usize {
        self.assigned_indices.len()
    }

    /// The number of distinct labellings: a product of multinomial coefficients. May be infinite.
    pub fn count_permutations(&self) -> f64 {
        let mut count = 1.0;
        for (range, _) in &self.strata {
            let runs = self.groups[range.clone()].chunk_by(|a, b| a == b);
            for (rank, total) in runs.flat_map(|run| 1..=run.len()).zip(1..) {
                count = count * f64::from(total) / rank as f64;
            }
        }
        count.round()
    }

    /// Appends random assignments to `output` until it has `length` entries. The first is the
    /// observed one if `observed_first`.
    pub fn draw_assignments(
        &self,
        observed_first: bool,
        length: usize,
        rng: &mut impl Rng,
        output: &mut Vec<u32>,
    ) {
        let mut rows = self.rows.clone();
        output.reserve(length);
        while output.len() < length {
            if !(observed_first && output.is_empty()) {
                // A Fisher-Yates shuffle, which may stop where the largest group starts.
                for (range, split) in &self.strata {
                    for index in range.start..*split {
                        rows.swap(index, rng.random_range(index as u32..range.end as u32) as usize);
                    }
                }
            }
            output.extend(self.assigned_indices.iter().map(|&index| rows[index as usize]));
        }
    }

    /// The assignments of all distinct labellings, end to end, the observed one first.
    pub fn enumerate_assignments(&self) -> Vec<u32> {
        let (mut groups, mut output) = (self.groups.clone(), Vec::new());
        loop {
            let indices = select_assigned_indices(&groups, self.group_sizes.len() as u32 - 1);
            output.extend(indices.iter().map(|&index| self.rows[index as usize]));
            // An odometer: a stratum that wraps around advances the next one.
            if !self.strata.iter().any(|(range, _)| advance_permutation(&mut groups[range.clone()]))
            {
                return output;
            }
        }
    }
}

/// The indices of the entries of `groups` below `largest`, sorted by group.
fn select_assigned_indices(groups: &[u32], largest: u32) -> Vec<u32> {
    let mut indices: Vec<u32> = (0..).zip(groups).filter(|x| *x.1 < largest).map(|x| x.0).collect();
    indices.sort_by_key(|&index| groups[index as usize]);
    indices
}

/// Steps to the next permutation in lexicographic order; or wraps to the first and returns false.
fn advance_permutation(values: &mut [u32]) -> bool {
    let pivot = values.windows(2).rposition(|pair| pair[0] < pair[1]);
    if let Some(pivot) = pivot {
        let successor = values.iter().rposition(|&value| value > values[pivot]);
        values.swap(pivot, successor.expect("the entry after the pivot is larger"));
    }
    values[pivot.map_or(0, |pivot| pivot + 1)..].reverse();
    pivot.is_some()
}
