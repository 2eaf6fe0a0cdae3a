//! The features of blocks of a series, from the feature table of a filter bank.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, array};

use crate::error::Result;
use crate::features::filter::FilterBank;
use crate::features::moments::apply_contrasts;
use crate::features::table::{Segment, Table};
use crate::runtime::pool::Runner;

/// A filter's features: the location and the scale of its output, and three proportions.
pub const FEATURES_PER_FILTER: usize = 5;
/// The counts that are held at a time.
const BATCH_CELLS: usize = 1 << 21;

/// What a filter is to the scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The value of a channel.
    Level,
    /// A correlation or a band that may differ much.
    Targeted,
    /// One of many random filters.
    Random,
}

/// A filter bank with eight thresholds per filter, and the role of each filter.
#[derive(Clone, Debug)]
pub struct ScanFilters {
    /// The filters.
    pub bank: Arc<FilterBank>,
    /// A row per filter.
    pub thresholds: Array2<f32>,
    /// One per filter.
    pub roles: Vec<Role>,
}

/// Rows of features, with the number of windows of each filter.
#[derive(Debug)]
pub struct BlockTable {
    /// A row per block.
    pub features: Array2<f32>,
    /// A row per block, and a column per filter.
    pub totals: Array2<f32>,
}

impl ScanFilters {
    /// The table of `blocks` of `series`.
    pub fn count_blocks(
        &self,
        series: ArrayView2<f64>,
        blocks: &[Range<usize>],
        runner: &mut Runner,
    ) -> Result<BlockTable> {
        let mut contrasts = Array2::zeros((8, FEATURES_PER_FILTER));
        contrasts.column_mut(0).fill(1.0 / 8.0);
        contrasts.column_mut(1).assign(&(array![-7., -5., -3., -1., 1., 3., 5., 7.] / 35.0));
        [[1, 2], [4, 3], [6, 4]].into_iter().for_each(|cell| contrasts[cell] = 1.0);
        let (size, width) = (self.bank.size(), self.bank.size() * FEATURES_PER_FILTER);
        let mut features = vec![0.0; blocks.len() * width];
        let mut totals = vec![0; blocks.len() * size];
        let batch_length = 1 + BATCH_CELLS / self.thresholds.len();
        let outputs =
            features.chunks_mut(batch_length * width).zip(totals.chunks_mut(batch_length * size));
        for (blocks, (features, totals)) in blocks.chunks(batch_length).zip(outputs) {
            let segments: Vec<_> =
                blocks.iter().map(|x| Segment { series: 0, steps: x.clone() }).collect();
            let mut counts = vec![0; blocks.len() * self.thresholds.len()];
            let table = Table { totals, counts: &mut counts, ..Table::default() };
            self.bank.count(&[series], &segments, self.thresholds.view(), table, runner)?;
            apply_contrasts(&counts, totals, contrasts.view(), features)?;
        }
        let to_rows = |cells, width| {
            Array2::from_shape_vec((blocks.len(), width), cells).expect("a row per block")
        };
        let totals = totals.into_iter().map(|total| total as f32).collect();
        Ok(BlockTable { features: to_rows(features, width), totals: to_rows(totals, size) })
    }
}

/// The `columns` of `table`, in the standard layout.
pub fn select_columns(table: ArrayView2<f32>, columns: &[usize]) -> Array2<f32> {
    let cells = table.rows().into_iter().flat_map(|row| columns.iter().map(move |&x| row[x]));
    let mut selected = Vec::with_capacity(table.nrows() * columns.len());
    cells.for_each(|cell| selected.push(cell));
    Array2::from_shape_vec((table.nrows(), columns.len()), selected).expect("a cell per index")
}
