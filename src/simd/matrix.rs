//! Small dense linear algebra, where a library's packing would cost as much as the products.

use std::ops::Range;

use fearless_simd::{f32x8, f64x8, prelude::*};

/// Values in a panel of a [`Matrix`], and the multiple to which rows of `f64` are padded.
pub const PANEL: usize = 8;

/// Up to this order, a product is quickest with loops of a fixed length.
const SMALL: usize = 2 * PANEL;

/// A square `f32` matrix, stored as panels of eight rows.
#[derive(Clone, Debug)]
pub struct Matrix {
    order: usize,
    panels: Vec<[f32; PANEL]>,
    /// The columns beyond which each panel is 0, as half of a triangular matrix is. Empty if the
    /// matrix is too small for that to matter.
    filled: Vec<Range<usize>>,
}

impl Matrix {
    /// The matrix whose columns lie end to end in `columns`, each padded to whole panels.
    pub fn from_columns(order: usize, columns: &[f64]) -> Self {
        let (pieces, height) = (columns.as_chunks::<PANEL>().0, order.div_ceil(PANEL));
        let mut panels = vec![[0.0; PANEL]; height * order];
        vectorized!(_ => narrow_panels(pieces, order, &mut panels));
        let span = |panel: &[[f32; PANEL]]| {
            let filled = |piece: &[f32; PANEL]| *piece != [0.0; PANEL];
            panel.iter().position(filled).unwrap_or(0)
                ..panel.iter().rposition(filled).map_or(0, |j| j + 1)
        };
        let filled = panels.chunks(order.max(1)).filter(|_| order > SMALL).map(span).collect();
        Self { order, panels, filled }
    }

    /// The matrix with `entry(row, column)` in each cell.
    pub fn from_fn(order: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        Self::from_columns(order, &padded_square(order, |column, row| entry(row, column)))
    }

    /// Writes the product of the leading block of `vector`'s size with `vector`.
    pub fn multiply(&self, vector: &[f32], product: &mut [f32]) {
        vectorized!(simd => self.multiply_with(simd, vector, product));
    }

    /// [`multiply`](Self::multiply), within a kernel.
    #[inline(always)]
    pub fn multiply_with<S: Simd>(&self, simd: S, vector: &[f32], product: &mut [f32]) {
        for (index, rows) in product.chunks_mut(PANEL).enumerate() {
            let mut columns = 0..vector.len();
            if vector.len() > SMALL {
                let Range { start, end } = self.filled[index];
                columns = start.min(vector.len())..end.min(vector.len());
            }
            let (fours, rest) = vector[columns.clone()].as_chunks::<4>();
            let panel = &self.panels[index * self.order..][columns];
            // Four sums, so that none waits for the last addition.
            let mut sums = [f32x8::splat(simd, 0.0); 4];
            for (columns, values) in panel.as_chunks::<4>().0.iter().zip(fours) {
                for j in 0..4 {
                    sums[j] = f32x8::load_array_ref(simd, &columns[j]).mul_add(values[j], sums[j]);
                }
            }
            let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
            for (column, &value) in panel[4 * fours.len()..].iter().zip(rest) {
                sum = f32x8::load_array_ref(simd, column).mul_add(value, sum);
            }
            // A loop of fixed length; `copy_from_slice` would call `memcpy` for a few floats.
            for (lane, value) in sum.to_array().into_iter().enumerate() {
                if let Some(row) = rows.get_mut(lane) {
                    *row = value;
                }
            }
        }
    }
}

#[inline(always)]
fn narrow_panels(pieces: &[[f64; PANEL]], order: usize, panels: &mut [[f32; PANEL]]) {
    let height = order.div_ceil(PANEL);
    for (index, panel) in panels.chunks_mut(order.max(1)).enumerate() {
        for (column, piece) in panel.iter_mut().enumerate() {
            let wide = &pieces[column * height + index];
            *piece = std::array::from_fn(|row| wide[row] as f32);
        }
    }
}

/// The entries of a square by rows, each padded to whole panels.
pub fn padded_square(order: usize, entry: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    let stride = order.next_multiple_of(PANEL);
    let mut square = vec![0.0; order * stride];
    for (i, row) in square.chunks_exact_mut(stride).enumerate() {
        row[..order].iter_mut().enumerate().for_each(|(j, cell)| *cell = entry(i, j));
    }
    square
}

/// Sets `sum` to the rows of a padded square, each times its factor. `reaching` gives the rows that
/// are not zero from a column on, for a panel.
#[inline(always)]
pub fn combine_rows<S: Simd>(
    simd: S,
    (rows, stride): (&[f64], usize),
    factors: &[f64],
    reaching: impl Fn(usize) -> Range<usize>,
    sum: &mut [f64],
) {
    let (pieces, stride) = (rows.as_chunks::<PANEL>().0, stride / PANEL);
    for (panel, sum) in sum.as_chunks_mut::<PANEL>().0.iter_mut().enumerate() {
        let rows = reaching(panel * PANEL);
        let mut sums = [f64x8::splat(simd, 0.0); 2];
        for (row, &factor) in rows.clone().zip(&factors[rows]) {
            let piece = f64x8::load_array_ref(simd, &pieces[row * stride + panel]);
            // Two sums take turns, so that neither waits for its last addition.
            sums = [sums[1], piece.mul_add(factor, sums[0])];
        }
        (sums[0] + sums[1]).store_array(sum);
    }
}

/// Rows per side of a tile of [`add_products`].
pub const TILE: usize = 4;

/// Adds the dot products of `rows`, which come in whole tiles and whole panels, to the lower
/// triangle of the square `products`.
#[inline(always)]
pub fn add_products<S: Simd>(simd: S, rows: &[f64], length: usize, products: &mut [f64]) {
    // With narrow registers there is room for the sums of half a tile.
    if S::f64s::LEN >= PANEL {
        add_products_by::<S, TILE>(simd, rows, length, products);
    } else {
        add_products_by::<S, { TILE / 2 }>(simd, rows, length, products);
    }
}

#[inline(always)]
fn add_products_by<S: Simd, const COLUMNS: usize>(
    simd: S,
    rows: &[f64],
    length: usize,
    products: &mut [f64],
) {
    let (order, lanes) = (rows.len() / length, S::f64s::LEN);
    for first in (0..order).step_by(TILE) {
        let left: [_; TILE] = std::array::from_fn(|i| &rows[(first + i) * length..][..length]);
        for second in (0..first + TILE).step_by(COLUMNS) {
            let right: [_; COLUMNS] =
                std::array::from_fn(|j| &rows[(second + j) * length..][..length]);
            let mut sums = [[S::f64s::splat(simd, 0.0); COLUMNS]; TILE];
            for start in (0..length / lanes).map(|vector| vector * lanes) {
                for i in 0..TILE {
                    let a = S::f64s::from_slice(simd, &left[i][start..start + lanes]);
                    for j in 0..COLUMNS {
                        let b = S::f64s::from_slice(simd, &right[j][start..start + lanes]);
                        sums[i][j] = a.mul_add(b, sums[i][j]);
                    }
                }
            }
            for i in 0..TILE {
                for j in 0..COLUMNS {
                    products[(first + i) * order + second + j] += sums[i][j].reduce_sum();
                }
            }
        }
    }
}
