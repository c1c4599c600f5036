//! Numbers as files hold them, and the types that they are read into.

use std::fmt;

use lazygnn_graph::NodeId;

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    #[inline(always)]
    pub fn float(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    #[inline(always)]
    pub fn whole(self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(value),
            Self::Float(value) => (value as i64 as f64 == value).then_some(value as i64),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// A type that takes some numbers and refuses the rest.
pub trait Element: Copy + Default + Send + Sync {
    /// Completes "…, which is not".
    const EXPECTED: &str;

    fn new(number: Number) -> Option<Self>;
}

/// Says that the `value` at this row and column is not a `T`.
pub fn refusal<T: Element>(row: usize, column: usize, value: Number) -> String {
    format!("row {row}, column {column} (counted from 0) holds {value}, which is not {}", T::EXPECTED)
}

impl Element for f32 {
    const EXPECTED: &str = "a finite 32-bit number";

    #[inline(always)]
    fn new(number: Number) -> Option<Self> {
        Some(number.float() as f32).filter(|value| value.is_finite())
    }
}

impl Element for f64 {
    const EXPECTED: &str = "a number";

    #[inline(always)]
    fn new(number: Number) -> Option<Self> {
        Some(number.float())
    }
}

impl Element for bool {
    const EXPECTED: &str = "a number";

    #[inline(always)]
    fn new(number: Number) -> Option<Self> {
        Some(number.whole() != Some(0))
    }
}

impl Element for u64 {
    const EXPECTED: &str = "a whole number of 0 or more";

    #[inline(always)]
    fn new(number: Number) -> Option<Self> {
        number.whole()?.try_into().ok()
    }
}

impl Element for NodeId {
    const EXPECTED: &str = "an id: a whole number from 0 to 4294967295";

    #[inline(always)]
    fn new(number: Number) -> Option<Self> {
        number.whole()?.try_into().ok().map(NodeId)
    }
}
