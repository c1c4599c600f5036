//! An f64 that knows how far a correct back end may be from it.

use std::ops::{Add, Mul};

use lazygnn_compute::Element;

/// What f32 arithmetic may lose, as a share of the magnitudes that went into a result: 64 roundings.
const F32_LOSS: f64 = 1.0 / (1 << 18) as f64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Real {
    pub value: f64,
    pub slack: f64,
}

impl Real {
    pub fn exact(value: impl Into<f64>) -> Self {
        Self { value: value.into(), slack: 0.0 }
    }

    /// A result of f32 arithmetic on numbers as large as `magnitude`.
    pub fn computed(value: f64, magnitude: f64) -> Self {
        Self { value, slack: F32_LOSS * magnitude.max(value.abs()) }
    }

    /// The value of an input that no earlier operation has blurred.
    pub fn known(self) -> f64 {
        assert!(self.slack == 0.0, "{self:?} is not known exactly");
        self.value
    }

    pub fn sum(terms: impl IntoIterator<Item = Self>) -> Self {
        terms.into_iter().fold(Self::default(), |sum, term| Self {
            value: sum.value + term.value,
            slack: sum.slack + term.slack + F32_LOSS * term.value.abs(),
        })
    }

    /// Rounded to 10 bits of mantissa, with ties away from zero.
    pub fn as_tf32(self) -> Self {
        if self.slack > 0.0 {
            return Self { slack: self.slack + (self.value.abs() + self.slack) / 2048.0, ..self };
        }
        Self::exact(f32::from_bits(((self.value as f32).to_bits() + 0x1000) & !0x1fff))
    }

    pub fn stored_as(self, element: Element) -> Self {
        match element {
            Element::F32 => self,
            Element::Bf16 if self.slack == 0.0 => Self::exact(half::bf16::from_f32(self.value as f32)),
            Element::Bf16 => Self { slack: self.slack + (self.value.abs() + self.slack) / 256.0, ..self },
        }
    }

    /// False for NaN on either side.
    pub fn admits(self, found: f32) -> bool {
        (f64::from(found) - self.value).abs() <= self.slack
    }
}

impl Add for Real {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::sum([self, other])
    }
}

/// Its own rounding is left to the sum that it goes into.
impl Mul for Real {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let slack = self.slack * (other.value.abs() + other.slack) + other.slack * self.value.abs();
        Self { value: self.value * other.value, slack }
    }
}
