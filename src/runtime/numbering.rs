//! Numbers for the distinct items of a list that is kept elsewhere.

/// A hash table of numbers alone. At four bytes a slot it stays in the cache, where a map of whole
/// windows takes three times as long.
pub struct Numbering {
    slots: Vec<u32>,
    shift: u32,
}

const VACANT: u32 = u32::MAX;

impl Numbering {
    /// Room for so many items.
    pub fn new(most: usize) -> Self {
        let size = (4 * most.max(1)).next_power_of_two();
        Self { slots: vec![VACANT; size], shift: u64::BITS - size.ilog2() }
    }

    /// The number of the earlier item with these `bits`, which `equals` recognises. If there is
    /// none, the item gets the number `fresh`.
    #[inline]
    pub fn number(
        &mut self,
        bits: impl IntoIterator<Item = u64>,
        equals: impl Fn(usize) -> bool,
        fresh: usize,
    ) -> usize {
        // Round numbers differ only in their high bits, so those are folded down.
        let mix = |hash: u64, word: u64| {
            let word = hash ^ word;
            (word ^ word >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15)
        };
        let mut slot = (bits.into_iter().fold(0, mix) >> self.shift) as usize;
        while self.slots[slot] != VACANT {
            if equals(self.slots[slot] as usize) {
                return self.slots[slot] as usize;
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        self.slots[slot] = fresh as u32;
        fresh
    }
}

#[cfg(test)]
mod tests {
    use super::Numbering;

    #[test]
    fn equal_items_get_the_number_of_the_first() {
        for count in 0..200 {
            let bits: Vec<u64> = (0..count).map(|i| ((i * i % 131) as f64).to_bits()).collect();
            let mut numbering = Numbering::new(count);
            for (index, &item) in bits.iter().enumerate() {
                let found = numbering.number([item], |other| bits[other] == item, index);
                assert_eq!(Some(found), bits.iter().position(|&other| other == item));
            }
        }
    }
}
