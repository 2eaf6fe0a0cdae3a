//! A table laid out for kernels that sum rows.

use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use crate::simd::{LANES, Vector};

/// Vectors per panel.
pub const VECTORS: usize = 4;
/// Columns per panel.
pub const WIDTH: usize = LANES * VECTORS;

/// One row of a panel.
pub type Row = [[f32; LANES]; VECTORS];

/// A table cut into panels of columns, each of which stays in cache while its rows are summed.
#[derive(Debug)]
pub struct Panels {
    cells: Vec<Row>,
    rows: usize,
}

impl Panels {
    /// Copies a table that is not empty, and pads its last panel with `filler`.
    pub fn new(table: ArrayView2<f32>, filler: f32) -> Self {
        let (rows, columns) = table.dim();
        let mut cells = vec![[[filler; LANES]; VECTORS]; columns.div_ceil(WIDTH) * rows];
        for (row, values) in table.as_standard_layout().rows().into_iter().enumerate() {
            let values = values.to_slice().expect("the standard layout");
            for (panel, values) in values.chunks(WIDTH).enumerate() {
                cells[panel * rows + row].as_flattened_mut()[..values.len()]
                    .copy_from_slice(values);
            }
        }
        Self { cells, rows }
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.rows
    }

    /// The rows of each panel.
    pub fn iter(&self) -> std::slice::ChunksExact<'_, Row> {
        self.cells.chunks_exact(self.rows)
    }
}

/// A row in registers.
#[inline(always)]
pub fn load<S: Simd>(simd: S, row: &Row) -> [Vector<S>; VECTORS] {
    crate::simd::load(simd, row.as_flattened(), 0)
}
