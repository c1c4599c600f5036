//! How ids, names and numbers are compared, wherever they come from.

use std::borrow::Cow;
use std::fmt::Display;

/// How many names a message lists.
const LISTED: usize = 8;

/// The form in which column names are compared: `Node ID` is `node_id`.
pub fn column_key(name: &str) -> String {
    let words = name.split(|letter: char| letter.is_whitespace() || letter == '_').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

/// The form in which ids and labels are compared. A whole number that went through a float column, such as `3702.0` or
/// `3.702000e+03`, is `3702`. All else stays as it is, so `007` is not `7`.
pub fn plain_id(id: &str) -> Cow<'_, str> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let plain = || {
        let (whole, rest) = id.split_once(['.', ','])?;
        let (fraction, exponent) = rest.split_once("e+").or_else(|| rest.split_once("E+")).unwrap_or((rest, "0"));
        // Digits that the exponent passes must all be there: `9.0072E+15` has lost some.
        let (moved, zeros) = fraction.split_at_checked(exponent.parse().ok()?)?;
        // `12,000` and `12.000` may be twelve thousand.
        let exact = zeros.bytes().all(|byte| byte == b'0') && rest != "000";
        (exact && is_digits(whole.strip_prefix('-').unwrap_or(whole)) && is_digits(fraction))
            .then(|| if moved.is_empty() { Cow::Borrowed(whole) } else { Cow::Owned(format!("{whole}{moved}")) })
    };
    plain().unwrap_or(Cow::Borrowed(id))
}

/// A number as Rust, Python and C write it, or a boolean as 1 or 0.
pub fn read_number(text: &str) -> Option<f64> {
    let boolean = || ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word));
    text.parse().ok().or_else(|| boolean().map(|value| value as f64))
}

/// The first few of `names` for a message, or `None` if there are none.
pub fn listed(names: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let mut names = names.into_iter().fuse();
    let shown: Vec<_> = names.by_ref().take(LISTED).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => (!shown.is_empty()).then(|| shown.join(", ")),
        more => Some(format!("{} and {more} more", shown.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_whole_numbers_lose_their_fraction() {
        for (typed, plain) in [("3702.0", "3702"), ("-5,00", "-5"), ("3.702000e+03", "3702"), ("0.0000e+00", "0")] {
            assert_eq!(plain_id(typed), plain);
        }
        for id in ["007", "1.10", "12,000", "9.0072E+15", "1e3", "v1.0", "7.", ".0", "1.0.0"] {
            assert_eq!(plain_id(id), id);
        }
    }
}
