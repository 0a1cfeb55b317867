//! Matching items to patterns when their order is free.

/// Gives each item a pattern of its own: a bipartite matching, grown by augmenting paths. A loose
/// pattern gives up its item when a later item fits nothing else, so the order of the items never
/// matters.
pub struct Pairing {
    /// The item of each pattern, both by their index.
    items: Vec<Option<usize>>,
}

impl Pairing {
    pub fn new(patterns: usize) -> Self {
        Self { items: vec![None; patterns] }
    }

    /// Finds a pattern for `item`, or gives false. `fits` takes the index of a pattern and that of
    /// an item.
    pub fn place(&mut self, item: usize, fits: &impl Fn(usize, usize) -> bool) -> bool {
        self.augment(item, fits, &mut vec![false; self.items.len()])
    }

    fn augment(
        &mut self,
        item: usize,
        fits: &impl Fn(usize, usize) -> bool,
        tried: &mut [bool],
    ) -> bool {
        let free = self.free().find(|&pattern| fits(pattern, item));
        if let Some(pattern) = free {
            self.items[pattern] = Some(item);
            return true;
        }
        for pattern in 0..self.items.len() {
            let Some(holder) = self.items[pattern] else { continue };
            if tried[pattern] || !fits(pattern, item) {
                continue;
            }
            tried[pattern] = true;
            if self.augment(holder, fits, tried) {
                self.items[pattern] = Some(item);
                return true;
            }
        }
        false
    }

    /// The patterns that have no item yet.
    pub fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.items.len()).filter(|&pattern| self.items[pattern].is_none())
    }

    /// Each pattern that has an item, and that item.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.items.iter().enumerate().filter_map(|(pattern, item)| Some((pattern, (*item)?)))
    }
}
