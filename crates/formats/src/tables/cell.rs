//! One value of a table, whatever format it came in.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

/// Whole numbers up to this are exact in a 64-bit float.
pub const EXACT_FLOAT: f64 = (1u64 << 53) as f64;
/// How many characters of a value a message shows.
const SHOWN: usize = 60;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Blank,
    /// Trimmed, and not empty.
    Text(&'a str),
    Int(i64),
    Float(f64),
    List(List<'a>),
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn of_text(text: &'a str) -> Self {
        let is_bare = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
        let text = if is_bare(text.as_bytes().first()) && is_bare(text.as_bytes().last()) { text } else { text.trim() };
        if text.is_empty() { Self::Blank } else { Self::Text(text) }
    }

    /// As it was typed, or would be.
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Blank => "".into(),
            Self::Text(text) => text.into(),
            Self::Int(value) => value.to_string().into(),
            Self::Float(value) => value.to_string().into(),
            Self::List(list) => format!("[{}]", list.cells().map(Self::text).collect::<Vec<_>>().join(", ")).into(),
        }
    }
}

/// For messages: quoted, short, and on one line.
impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Blank = self {
            return f.write_str("a blank");
        }
        let text = self.text();
        let shown: String =
            text.chars().take(SHOWN).map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
        write!(f, "`{shown}{}`", if text.chars().count() > SHOWN { "…" } else { "" })
    }
}

#[derive(Clone, Copy)]
pub struct List<'a> {
    column: &'a Decoded,
    start: usize,
    end: usize,
}

impl<'a> List<'a> {
    pub fn cells(self) -> impl ExactSizeIterator<Item = Cell<'a>> {
        (self.start..self.end).map(move |place| self.column.item(place))
    }
}

/// Some rows of one column of a binary table.
#[derive(Default)]
pub struct Decoded {
    pub items: Vec<Item>,
    pub texts: Texts,
    /// For a column of lists, the items of each row that has one.
    pub lists: Option<Vec<Option<Range<usize>>>>,
}

#[derive(Clone, Copy, Default)]
pub enum Item {
    #[default]
    Blank,
    /// A place in [`Decoded::texts`].
    Text(usize),
    Int(i64),
    Float(f64),
}

impl Decoded {
    pub fn rows(&self) -> usize {
        self.lists.as_ref().map_or(self.items.len(), Vec::len)
    }

    #[inline(always)]
    pub fn cell(&self, row: usize) -> Cell<'_> {
        let Some(lists) = &self.lists else { return self.item(row) };
        lists[row]
            .as_ref()
            .map_or(Cell::Blank, |list| Cell::List(List { column: self, start: list.start, end: list.end }))
    }

    #[inline(always)]
    fn item(&self, place: usize) -> Cell<'_> {
        match self.items[place] {
            Item::Blank => Cell::Blank,
            Item::Text(place) => Cell::of_text(self.texts.get(place)),
            Item::Int(value) => Cell::Int(value),
            Item::Float(value) if value.is_nan() => Cell::Blank,
            Item::Float(value) => Cell::Float(value),
        }
    }
}

/// A growing list of texts, without an allocation for each.
#[derive(Default)]
pub struct Texts {
    text: String,
    ends: Vec<usize>,
}

impl Texts {
    /// Gives its place.
    pub fn push(&mut self, text: &str) -> usize {
        self.text.push_str(text);
        self.ends.push(self.text.len());
        self.ends.len() - 1
    }

    pub fn append(&mut self, other: &Self) {
        self.ends.extend(other.ends.iter().map(|end| self.text.len() + end));
        self.text.push_str(&other.text);
    }

    pub fn get(&self, place: usize) -> &str {
        &self.text[place.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[place]]
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &str> + Clone {
        (0..self.ends.len()).map(|place| self.get(place))
    }
}
