//! What is to be predicted.

use crate::NodeId;

/// A fixed number of 32-bit words for each node: its class, or one bit for each class.
#[derive(Clone, Debug, PartialEq)]
pub struct Labels {
    classes: usize,
    multi_label: bool,
    words: Vec<u32>,
    known: Vec<bool>,
}

impl Labels {
    /// One class for each node, none of them known yet.
    pub fn single(nodes: usize, classes: usize) -> Self {
        Self { classes, multi_label: false, words: vec![0; nodes], known: vec![false; nodes] }
    }

    /// A set of classes for each node, none of them known yet.
    pub fn multi(nodes: usize, classes: usize) -> Self {
        Self { classes, multi_label: true, words: vec![0; nodes * classes.div_ceil(32)], known: vec![false; nodes] }
    }

    /// `None` unless `words` holds the words of each node in `known`, and names only the `classes`.
    pub fn from_parts(classes: usize, multi_label: bool, words: Vec<u32>, known: Vec<bool>) -> Option<Self> {
        let labels = Self { classes, multi_label, words, known };
        let width = labels.words_per_node();
        let fits = |words: &[u32]| match multi_label {
            true => classes.is_multiple_of(32) || words[width - 1] >> (classes % 32) == 0,
            false => (words[0] as usize) < classes,
        };
        let sized = width > 0 && labels.words.len() == labels.nodes() * width;
        let valid = |(words, &known): (&[u32], &bool)| if known { fits(words) } else { words.iter().all(|&w| w == 0) };
        (sized && labels.words.chunks(width).zip(&labels.known).all(valid)).then_some(labels)
    }

    /// Every node's words, and whether each node is labelled.
    pub fn parts(&self) -> (&[u32], &[bool]) {
        (&self.words, &self.known)
    }

    /// Labels `node` with `classes`, of which single-label data takes exactly one.
    pub fn set(&mut self, node: NodeId, classes: impl IntoIterator<Item = usize>) {
        let start = node.index() * self.words_per_node();
        self.known[node.index()] = true;
        for class in classes {
            assert!(class < self.classes, "class {class} of {}", self.classes);
            if self.multi_label {
                self.words[start + class / 32] |= 1 << (class % 32);
            } else {
                self.words[start] = class as u32;
            }
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..]) + self.known.len()
    }

    pub fn nodes(&self) -> usize {
        self.known.len()
    }

    pub fn classes(&self) -> usize {
        self.classes
    }

    pub fn is_multi_label(&self) -> bool {
        self.multi_label
    }

    pub fn is_known(&self, node: NodeId) -> bool {
        self.known[node.index()]
    }

    pub fn known_nodes(&self) -> impl Iterator<Item = NodeId> {
        (0..self.nodes() as u32).map(NodeId).filter(|&node| self.is_known(node))
    }

    pub fn has(&self, node: NodeId, class: usize) -> bool {
        let words = self.words(node);
        let set =
            if self.multi_label { words[class / 32] >> (class % 32) & 1 == 1 } else { words[0] as usize == class };
        set && self.is_known(node)
    }

    /// None for an unlabelled node.
    pub fn classes_of(&self, node: NodeId) -> impl Iterator<Item = usize> {
        let class = self.words(node).first().map_or(0, |&class| class as usize);
        let candidates = if self.multi_label { 0..self.classes } else { class..class + 1 };
        candidates.filter(move |&class| self.has(node, class))
    }

    pub fn words_per_node(&self) -> usize {
        if self.multi_label { self.classes.div_ceil(32) } else { 1 }
    }

    pub fn words(&self, node: NodeId) -> &[u32] {
        &self.words[node.index() * self.words_per_node()..][..self.words_per_node()]
    }
}
