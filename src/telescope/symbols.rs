//! Symbolic series, which come as one channel of zeros and ones per symbol.
//!
//! A search depends a little on the order of its coordinates. Ordering each pair's symbols by their
//! first appearance makes a distance independent of their names, and of any other series' symbols.

use crate::data::observations::Observations;
use crate::data::series::Series;
use crate::geometry::witness::Witness;

/// A pair of series over just their own symbols, in a canonical order.
#[derive(Debug)]
pub struct Recoded {
    pair: [Observations<'static>; 2],
    /// The original channel of each symbol. One past the last stands for a step of zeros.
    channels: Vec<usize>,
    original_channels: usize,
}

impl Recoded {
    /// Recodes a pair, in either order alike.
    pub fn new(pair: [Series; 2]) -> Self {
        let original_channels = pair[0].channels();
        let [x, y] = pair.map(|series| {
            let mut symbols = vec![original_channels; series.steps()];
            for (channel, values) in series.each_channel().enumerate() {
                symbols.iter_mut().zip(values).for_each(|(symbol, &value)| {
                    *symbol = if value == 0.0 { *symbol } else { channel }
                });
            }
            (symbols, series.runs().breaks().collect::<Vec<_>>())
        });
        let numbered = |pair: [&(Vec<usize>, Vec<usize>); 2]| {
            let (mut numbers, mut channels) = (vec![None; original_channels + 1], Vec::new());
            let mut number = |&symbol: &usize| {
                *numbers[symbol].get_or_insert_with(|| {
                    channels.push(symbol);
                    channels.len() - 1
                })
            };
            let codes: [Vec<usize>; 2] =
                pair.map(|(symbols, _)| symbols.iter().map(&mut number).collect());
            // Breaks settle a tie before the channels do, which depend on the symbols' names.
            (codes, pair.map(|(_, breaks)| breaks.clone()), channels)
        };
        let (codes, breaks, channels) = numbered([&x, &y]).min(numbered([&y, &x]));
        let pair = [0, 1].map(|side| {
            let codes = &codes[side];
            let mut values = vec![0.0; channels.len() * codes.len()];
            codes
                .iter()
                .enumerate()
                .for_each(|(step, code)| values[code * codes.len() + step] = 1.0);
            Observations::from_runs(values, channels.len(), breaks[side].clone())
                .expect("zeros and ones, as many as before")
        });
        Self { pair, channels, original_channels }
    }

    /// The recoded series.
    pub fn series(&self) -> [Series<'_>; 2] {
        self.pair.each_ref().map(Observations::series)
    }

    /// A halfspace of recoded windows, over the original channels.
    pub fn restore(&self, Witness { normal: recoded, offset }: Witness) -> Witness {
        let mut normal = vec![0.0; recoded.len() / self.channels.len() * self.original_channels];
        for (step, recoded) in
            normal.chunks_mut(self.original_channels).zip(recoded.chunks(self.channels.len()))
        {
            for (&channel, &coefficient) in self
                .channels
                .iter()
                .zip(recoded)
                .filter(|&(&channel, _)| channel < self.original_channels)
            {
                step[channel] = coefficient;
            }
        }
        Witness { normal, offset }
    }
}
