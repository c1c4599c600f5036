//! Turns the bytes of a NumPy dtype into numbers.

use half::f16;
use npyz::{Endianness, TypeChar, TypeStr};

use crate::number::{Element, Number};

/// A value that the target type refused, and its place in the run being decoded.
pub struct Refused {
    pub place: usize,
    pub value: Number,
}

#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    kind: TypeChar,
    size: usize,
    big_endian: bool,
}

impl Scalar {
    /// Booleans, integers and floats of up to 64 bits.
    pub fn new(dtype: &TypeStr) -> Option<Self> {
        let (kind, size) = (dtype.type_char(), dtype.num_bytes()?);
        let known = matches!(
            (kind, size),
            (TypeChar::Bool, 1) | (TypeChar::Int | TypeChar::Uint, 1 | 2 | 4 | 8) | (TypeChar::Float, 2 | 4 | 8)
        );
        known.then_some(Self { kind, size, big_endian: dtype.endianness() == Endianness::Big })
    }

    pub fn size(self) -> usize {
        self.size
    }

    /// Fills `out` from `bytes`, which it may reorder.
    pub fn decode<T: Element>(self, bytes: &mut [u8], out: &mut [T]) -> Result<(), Refused> {
        use Number::{Float, Int};
        if self.big_endian {
            bytes.chunks_exact_mut(self.size).for_each(<[u8]>::reverse);
        }
        match (self.kind, self.size) {
            (TypeChar::Float, 2) => convert(bytes, out, |raw| Float(f16::from_le_bytes(raw).into())),
            (TypeChar::Float, 4) => convert(bytes, out, |raw| Float(f32::from_le_bytes(raw).into())),
            (TypeChar::Float, _) => convert(bytes, out, |raw| Float(f64::from_le_bytes(raw))),
            (TypeChar::Int, 1) => convert(bytes, out, |raw| Int(i8::from_le_bytes(raw).into())),
            (TypeChar::Int, 2) => convert(bytes, out, |raw| Int(i16::from_le_bytes(raw).into())),
            (TypeChar::Int, 4) => convert(bytes, out, |raw| Int(i32::from_le_bytes(raw).into())),
            (TypeChar::Int, _) => convert(bytes, out, |raw| Int(i64::from_le_bytes(raw))),
            (_, 1) => convert(bytes, out, |raw| Int(u8::from_le_bytes(raw).into())),
            (_, 2) => convert(bytes, out, |raw| Int(u16::from_le_bytes(raw).into())),
            (_, 4) => convert(bytes, out, |raw| Int(u32::from_le_bytes(raw).into())),
            (_, _) => convert(bytes, out, |raw| {
                let value = u64::from_le_bytes(raw);
                value.try_into().map_or(Float(value as f64), Int)
            }),
        }
    }
}

fn convert<T: Element, const SIZE: usize>(
    bytes: &[u8],
    out: &mut [T],
    number: impl Fn([u8; SIZE]) -> Number,
) -> Result<(), Refused> {
    let numbers = bytes.as_chunks().0.iter().map(|&raw| number(raw));
    // Without an early exit the loop vectorises. The culprit, if any, is found afterwards.
    let mut accepted = true;
    for (slot, number) in out.iter_mut().zip(numbers.clone()) {
        let value = T::new(number);
        accepted &= value.is_some();
        *slot = value.unwrap_or_default();
    }
    if accepted {
        return Ok(());
    }
    let (place, value) = numbers.enumerate().find(|&(_, number)| T::new(number).is_none()).expect("one was refused");
    Err(Refused { place, value })
}
