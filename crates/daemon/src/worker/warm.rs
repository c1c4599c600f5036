//! Keeping what was slow to load.

use std::collections::VecDeque;

use crate::error::Result;

/// When the entries exceed the budget, those that were used longest ago go.
pub struct Warm<T> {
    entries: VecDeque<(T, usize)>,
    budget: usize,
}

impl<T: Clone> Warm<T> {
    pub fn new(budget: usize) -> Self {
        Self { entries: VecDeque::new(), budget }
    }

    /// An entry that `fits`, or else what `load` gives, with its size. One above the whole budget is not kept.
    pub fn get_or(&mut self, fits: impl Fn(&T) -> bool, load: impl FnOnce() -> Result<(T, usize)>) -> Result<T> {
        let kept = self.entries.iter().position(|entry| fits(&entry.0)).and_then(|place| self.entries.remove(place));
        let (value, bytes) = kept.map_or_else(load, Ok)?;
        if bytes <= self.budget {
            self.entries.push_back((value.clone(), bytes));
        }
        while self.bytes() > self.budget {
            self.entries.pop_front();
        }
        Ok(value)
    }

    pub fn bytes(&self) -> usize {
        self.entries.iter().map(|entry| entry.1).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_used_longest_ago_makes_room_and_an_oversized_one_displaces_nothing() {
        let (mut warm, mut loaded) = (Warm::new(10), String::new());
        for name in "abacaXab".chars() {
            let load = || {
                loaded.push(name);
                Ok((name, if name == 'X' { 11 } else { 5 }))
            };
            assert_eq!(warm.get_or(|&kept| kept == name, load).unwrap(), name);
            assert!(warm.bytes() <= 10);
        }
        assert_eq!(loaded, "abcXb");
    }
}
