//! Numbers and missing values as people type them.

use lazygnn_graph::read_number;

/// What stands for a missing label or feature, in any letter case.
pub const MISSING: [&str; 8] = ["NaN", "NA", "N/A", "#N/A", "<NA>", "null", "\\N", "?"];
/// These could be classes, but not measurements.
const MISSING_FEATURE: [&str; 4] = ["None", "-", "--", "."];
/// Besides the mark that is not the decimal one, these may stand between groups of thousands.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, PartialEq)]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    /// Completes "…, which".
    pub const AMBIGUOUS: &str = "may be a decimal or thousands; pass --decimal-comma if commas mark decimals, \
                                 or --decimal-comma=false if points do";

    pub fn chosen(comma: Option<bool>) -> Option<Self> {
        comma.map(|comma| if comma { Self::Comma } else { Self::Point })
    }

    /// A number with this decimal mark, whose thousands may be grouped.
    pub fn read(self, text: &str) -> Option<f64> {
        let (decimal, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let (sign, unsigned) = text.strip_prefix(['-', '−']).map_or(("", text), |unsigned| ("-", unsigned));
        let (whole, fraction) = unsigned.split_once(decimal).unwrap_or((unsigned, ""));
        if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == decimal || first == '+') {
            return None;
        }
        let groups: Vec<_> = whole.split(|mark| mark == other || GROUP_MARKS.contains(&mark)).collect();
        let is_grouped = || {
            (1..=3).contains(&groups[0].len()) && !whole.starts_with('0') && groups[1..].iter().all(|g| g.len() == 3)
        };
        let point = if unsigned.contains(decimal) { "." } else { "" };
        let plain = (groups.len() == 1 || is_grouped()).then(|| format!("{sign}{}{point}{fraction}", groups.concat()));
        plain?.parse().ok().filter(|&value| fits(value))
    }
}

/// Whether a feature can hold `value`.
pub fn fits(value: f64) -> bool {
    (value as f32).is_finite()
}

pub fn is_missing_feature(text: &str) -> bool {
    MISSING.iter().chain(&MISSING_FEATURE).any(|word| text.eq_ignore_ascii_case(word))
}

/// A number with either decimal mark.
pub fn is_number(text: &str) -> bool {
    read_number(text).is_some() || Decimal::Comma.read(text).is_some() || Decimal::Point.read(text).is_some()
}

/// A number, even in a spreadsheet's dress: `$1,200`, `15 %` or `(3.5)`.
pub fn looks_numeric(text: &str) -> bool {
    let is_dress = |letter: char| letter.is_whitespace() || "$€£¥₹%()'-".contains(letter);
    is_number(text.trim_matches(is_dress))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mark_reads_only_what_is_well_formed_under_it() {
        let cases = [
            ("1,5", None, Some(1.5)),
            ("0,125", None, Some(0.125)),
            ("-1,234", Some(-1234.0), Some(-1.234)),
            ("1,234.5", Some(1234.5), None),
            ("1.234,5", None, Some(1234.5)),
            ("−1 234", Some(-1234.0), Some(-1234.0)),
            ("1,5e-3", None, Some(0.0015)),
            ("1,2,3", None, None),
            ("02.01.2024", None, None),
            ("1e99", None, None),
        ];
        for (text, point, comma) in cases {
            assert_eq!((Decimal::Point.read(text), Decimal::Comma.read(text)), (point, comma), "{text}");
        }
    }
}
