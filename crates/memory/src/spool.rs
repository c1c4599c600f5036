//! A list that grows past the memory limit.

use std::borrow::Cow;

use bytemuck::Pod;

use crate::NoRoom;
use crate::disk::Extent;
use crate::limit::Charge;

/// Less than this is not worth a write.
const LEAST_BYTES: usize = 32 << 10;
const READ_BYTES: usize = 1 << 20;

/// Values that are added at the end and read in order. Once they outgrow the limit, all but the newest are on disk.
pub struct Spool<T> {
    stored: Vec<Extent>,
    stored_len: usize,
    newest: Vec<T>,
    charge: Charge,
}

impl<T> Default for Spool<T> {
    fn default() -> Self {
        Self { stored: Vec::new(), stored_len: 0, newest: Vec::new(), charge: Charge::default() }
    }
}

impl<T: Pod> Spool<T> {
    pub fn len(&self) -> usize {
        self.stored_len + self.newest.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value stays in memory until the next [`Self::extend`].
    #[inline(always)]
    pub fn push(&mut self, value: T) {
        self.newest.push(value);
    }

    pub fn extend(&mut self, values: &[T]) -> Result<(), NoRoom> {
        self.newest.extend_from_slice(values);
        let bytes: &[u8] = bytemuck::cast_slice(&self.newest);
        let paid_for = bytes.len() / LEAST_BYTES * LEAST_BYTES;
        if paid_for == 0 || (self.stored.is_empty() && self.charge.grow_to(paid_for)) {
            return Ok(());
        }
        let extent = Extent::scratch(bytes.len()).map_err(NoRoom::for_bytes(bytes.len()))?;
        extent.write(0, bytes);
        self.stored.push(extent);
        (self.stored_len, self.newest, self.charge) = (self.len(), Vec::new(), Charge::default());
        Ok(())
    }

    pub fn append(&mut self, next: &Self) -> Result<(), NoRoom> {
        next.blocks().try_for_each(|block| self.extend(&block))
    }

    pub fn iter(&self) -> impl Iterator<Item = T> + Clone {
        self.blocks().flat_map(|block| (0..block.len()).map(move |place| block[place]))
    }

    pub fn into_vec(self) -> Vec<T> {
        if self.stored.is_empty() { self.newest } else { self.iter().collect() }
    }

    fn blocks(&self) -> impl Iterator<Item = Cow<'_, [T]>> + Clone {
        let block = READ_BYTES / size_of::<T>();
        let stored = self.stored.iter().flat_map(move |extent| {
            let len = extent.len / size_of::<T>();
            (0..len).step_by(block).map(move |start| {
                let mut values = bytemuck::zeroed_vec(block.min(len - start));
                extent.read(start * size_of::<T>(), bytemuck::cast_slice_mut(&mut values));
                Cow::Owned(values)
            })
        });
        stored.chain([Cow::Borrowed(&self.newest[..])])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_in_order_from_disk_and_memory() {
        let (_limit, mut spool) = (crate::Limit::new(12 << 20), Spool::default());
        (0..1_000_003u32).for_each(|value| spool.extend(&[value]).unwrap());
        assert!(spool.stored.len() > 1 && !spool.newest.is_empty() && spool.len() == 1_000_003);
        assert!(spool.iter().eq(0..1_000_003));
    }
}
