//! Many short texts in two arrays.

use crate::{Pages, check_offsets};

/// A list of texts, such as the user's node ids.
#[derive(Clone, Debug)]
pub struct Names {
    offsets: Pages<u64>,
    text: Pages<u8>,
}

impl Names {
    /// `None` unless `offsets` cut `text` into pieces of UTF-8.
    pub fn from_parts(offsets: Pages<u64>, text: Pages<u8>) -> Option<Self> {
        check_offsets(&offsets, text.len()).ok()?;
        let whole = str::from_utf8(&text).ok()?;
        offsets.iter().all(|&offset| whole.is_char_boundary(offset as usize)).then_some(Self { offsets, text })
    }

    pub fn parts(&self) -> (&[u64], &[u8]) {
        (&self.offsets, &self.text)
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, index: usize) -> &str {
        let bytes = &self.text[self.offsets[index] as usize..self.offsets[index + 1] as usize];
        str::from_utf8(bytes).expect("names are checked when they are made")
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl<S: AsRef<str>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let (mut offsets, mut text) = (vec![0], String::new());
        for name in names {
            text.push_str(name.as_ref());
            offsets.push(text.len() as u64);
        }
        Self { offsets: offsets[..].into(), text: text.as_bytes().into() }
    }
}
