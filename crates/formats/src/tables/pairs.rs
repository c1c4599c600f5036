//! The fast path for the commonest large file: lines of two whole numbers.

/// Takes both numbers of each line of `text` through `convert`. `None` if any line is of another form; the general
/// reader then deals with the whole text.
#[inline(always)]
pub fn read<T>(mut text: &[u8], delimiter: u8, convert: impl Fn(u64) -> T) -> Option<Vec<T>> {
    let mut values = Vec::with_capacity(text.len() / 6);
    while !text.is_empty() {
        let (source, rest) = number(text)?;
        let (target, rest) = number(rest.strip_prefix(&[delimiter])?)?;
        values.extend([convert(source), convert(target)]);
        text = match rest {
            [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] => rest,
            _ => return rest.is_empty().then_some(values),
        };
    }
    Some(values)
}

/// The usual id: up to 18 digits, without a leading zero. Also gives what follows them.
#[inline(always)]
pub fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (mut value, mut len) = text.first_chunk().map_or((0, 0), leading_digits);
    if len % 8 == 0 {
        while let Some(digit) = text.get(len).filter(|byte| len < 19 && byte.is_ascii_digit()) {
            (value, len) = (value * 10 + u64::from(digit - b'0'), len + 1);
        }
    }
    ((1..=18).contains(&len) && (len == 1 || text[0] != b'0')).then(|| (value, &text[len..]))
}

/// The value and the count of the digits at the front of eight bytes, worked out in one register.
#[inline(always)]
fn leading_digits(bytes: &[u8; 8]) -> (u64, usize) {
    const EACH: u64 = u64::MAX / 255;
    let digits = u64::from_le_bytes(*bytes) ^ (EACH * b'0' as u64);
    // A byte above 9 has its top bit set, or gains it here. A carry only spoils the bytes after the first such.
    let len = ((digits.wrapping_add(EACH * (128 - 10)) | digits) & (EACH * 128)).trailing_zeros() / 8;
    let ones = digits.checked_shl(64 - 8 * len).unwrap_or(0);
    let pairs = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32, len as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_end_at_any_other_byte() {
        for (len, next) in
            (1..=18).flat_map(|len| (0..=255u8).filter(|next| !next.is_ascii_digit()).map(move |next| (len, next)))
        {
            let digits = &"918273645509876543"[..len];
            for rest in [&[next][..], &[next, b'1', b'2', b'3', b'4', b'5', b'6', b'7']] {
                assert_eq!(number(&[digits.as_bytes(), rest].concat()), Some((digits.parse().unwrap(), rest)));
            }
        }
    }

    #[test]
    fn only_plain_pairs_are_taken() {
        assert_eq!(read(b"0,12\r\n345,6", b',', |id| id), Some(vec![0, 12, 345, 6]));
        for text in ["007,1\n", "1,2,3\n", "1, 2\n", "1,2\n\n", "1\n", "-1,2\n", "1,1234567890123456789\n"] {
            assert_eq!(read(text.as_bytes(), b',', |id| id), None, "{text}");
        }
    }
}
