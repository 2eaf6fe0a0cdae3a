//! The occupied cells of a grid over windows, found by splitting classes a coordinate at a time.

use rustc_hash::FxHashMap;

use crate::runtime::cancel::Control;
use crate::runtime::sort::{float_key, key_float};
use crate::simd::vectorized;

/// Steps visited between looks at the stop flag.
const PIECE: usize = 1 << 20;

/// A small number for each step of `N` series.
#[derive(Debug)]
pub struct Symbols<const N: usize> {
    numbers: [Vec<u32>; N],
    /// All numbers are below it.
    alphabet: usize,
}

impl<const N: usize> Symbols<N> {
    /// Numbers the values of `cell`, a rising function with whole values.
    pub fn new(values: [&[f64]; N], cell: impl Fn(f64) -> f64, control: &Control) -> Self {
        /// More cells than this are mostly empty, so only the occupied ones get numbers.
        const FEW: f64 = 1024.0;
        let (mut least, mut most) = (i64::MAX, i64::MIN);
        for values in values {
            (least, most) = vectorized!(_ => widened((least, most), values));
        }
        let (low, high) = (cell(key_float(least)), cell(key_float(most)));
        let mut numbers = values.map(|values| vec![0; values.len()]);
        if high - low < FEW {
            for (numbers, values) in numbers.iter_mut().zip(values) {
                vectorized!(_ => number_cells(values, &cell, [low, high], numbers));
            }
            return Self { numbers, alphabet: (high - low) as usize + 1 };
        }
        let mut known = FxHashMap::default();
        let steps = numbers.iter_mut().flatten().zip(values.into_iter().flatten());
        for (number, &value) in steps.take_while(|_| control.running()) {
            let next = known.len() as u32;
            *number = *known.entry(float_key(cell(value))).or_insert(next);
        }
        Self { numbers, alphabet: known.len().max(1) }
    }

    /// All steps, ordered by symbol.
    pub fn grouped(&self) -> Grouped {
        let mut starts = vec![0; self.alphabet + 1];
        self.numbers.iter().flatten().for_each(|&number| starts[number as usize + 1] += 1);
        (0..self.alphabet).for_each(|number| starts[number + 1] += starts[number]);
        let mut steps = vec![Step::default(); starts[self.alphabet]];
        let mut next = starts.clone();
        for (side, numbers) in (0..).zip(&self.numbers) {
            for (position, &number) in (0..).zip(numbers) {
                let slot = next[number as usize];
                steps[slot] = Step { position, side, opens: slot == starts[number as usize] };
                next[number as usize] += 1;
            }
        }
        Grouped(steps)
    }
}

/// A range of keys, widened to cover those of `values`.
#[inline(always)]
fn widened((mut least, mut most): (i64, i64), values: &[f64]) -> (i64, i64) {
    for &value in values {
        (least, most) = (least.min(float_key(value)), most.max(float_key(value)));
    }
    (least, most)
}

/// Numbers each value's cell, counting from `low` up to `high`.
#[inline(always)]
fn number_cells(
    values: &[f64],
    cell: impl Fn(f64) -> f64,
    [low, high]: [f64; 2],
    numbers: &mut [u32],
) {
    /// Adding it leaves a small whole number in a float's low bits.
    const ROUND: f64 = (1u64 << 52) as f64;
    for (number, &value) in numbers.iter_mut().zip(values) {
        *number = ((cell(value) - low + ROUND).to_bits() as u32).min((high - low) as u32);
    }
}

/// Steps, with those of one symbol together.
#[derive(Debug)]
pub struct Grouped(Vec<Step>);

#[derive(Clone, Copy, Debug, Default)]
struct Step {
    position: u32,
    side: u8,
    /// Whether it is the first of its symbol.
    opens: bool,
}

/// The windows of `N` series, in classes that agree on the coordinates seen so far.
#[derive(Debug)]
pub struct Cells<const N: usize> {
    /// The class of each window, from 1.
    classes: [Vec<u32>; N],
    /// The number of each series' windows in each class.
    counts: Vec<[u32; N]>,
    /// The newest part of each old class.
    newest: Vec<u32>,
}

impl<const N: usize> Cells<N> {
    /// One class of so many windows.
    pub fn new(windows: [usize; N]) -> Self {
        Self {
            classes: windows.map(|count| vec![0; count]),
            counts: vec![[0; N]],
            newest: Vec::new(),
        }
    }

    /// Splits the classes by the symbol `delay` steps into each window, and drops the windows that
    /// end sooner.
    ///
    /// Going symbol by symbol, a class has a part for the current one exactly if its newest part was
    /// made since that symbol began. So no hashing is needed, and no branch depends on the data.
    pub fn split(&mut self, steps: &Grouped, delay: usize, control: &Control) {
        self.newest.clear();
        self.newest.resize(self.counts.len(), 0);
        self.counts.clear();
        self.counts.resize(steps.0.len() + 1, [0; N]);
        let (mut made, mut before_symbol) = (0, 0);
        for piece in steps.0.chunks(PIECE).take_while(|_| control.running()) {
            for step in piece {
                before_symbol = if step.opens { made } else { before_symbol };
                let side = step.side as usize % N;
                if let Some(class) =
                    self.classes[side].get_mut((step.position as usize).wrapping_sub(delay))
                {
                    let newest = &mut self.newest[*class as usize];
                    let fresh = *newest <= before_symbol;
                    made += u32::from(fresh);
                    *newest = std::hint::select_unpredictable(fresh, made, *newest);
                    *class = *newest;
                    self.counts[*class as usize][side] += 1;
                }
            }
        }
        self.counts.truncate(made as usize + 1);
    }

    /// Takes windows that the last split counted out of its counts. They stay in their classes.
    pub fn discount(&mut self, side: usize, windows: impl Iterator<Item = usize>) {
        windows.for_each(|window| self.counts[self.classes[side][window] as usize][side] -= 1);
    }

    /// The number of each series' windows in each class.
    pub fn counts(&self) -> &[[u32; N]] {
        &self.counts
    }

    /// The classes, as symbols of their own.
    pub fn into_symbols(self) -> Symbols<N> {
        Symbols {
            alphabet: self.classes.iter().flatten().max().map_or(1, |&most| most as usize + 1),
            numbers: self.classes,
        }
    }
}
