//! The values that options take, as they are typed on a command line or in a file.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Reads a value from whatever TOML or JSON would naturally hold it: `2`, `"auto"`, `"15,10"` or `[15, 10]`.
fn deserialize_text<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(deserializer: D) -> Result<T, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        toml::Value::Array(items) => joined(&items),
        other => other.to_string(),
    };
    text.parse().map_err(serde::de::Error::custom)
}

fn joined(items: &[impl Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

fn list<T: FromStr>(text: &str) -> Option<Vec<T>> {
    text.split(',').map(|item| item.trim().parse().ok()).collect()
}

/// Stores these types in files as they are written in flags.
macro_rules! serde_as_text {
    ($($name:ty),+) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserialize_text(deserializer)
            }
        }
    )+};
}

/// Declares options that take one of a few words.
macro_rules! choices {
    ($($name:ident { $($variant:ident),+ })+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
        pub enum $name {
            $($variant),+
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(clap::ValueEnum::to_possible_value(self).ok_or(fmt::Error)?.get_name())
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let all = <Self as clap::ValueEnum>::value_variants();
                clap::ValueEnum::from_str(text.trim(), true).map_err(|_| format!("`{text}` is not one of {}", joined(all)))
            }
        }

        serde_as_text!($name);
    )+};
}

choices! {
    ModelKind { Gcn, Sage, Gin }
    Method { Joint, Layerwise, Decoupled }
    Norm { None, Layer }
    Adjacency { Symmetric, Row }
    SamplerKind { Full, Neighbor, Labor, Vrgcn, Ladies, Fastgcn, Induced, SaintNode, SaintEdge, SaintWalk, Cluster }
    OptimizerKind { Adam, Sgd }
    ScaleFeatures { Auto, None, Standard, Row }
    FeatureLayout { Auto, Dense, Sparse }
    PrecisionChoice { Auto, F32, Tf32, Bf16 }
    FeaturesOn { Auto, Host, Device }
}

serde_as_text!(Fanout, Recycle, SplitChoice, Device, Bytes);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fanout(pub Vec<usize>);

impl FromStr for Fanout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let counts = list(text).filter(|counts: &Vec<usize>| !counts.contains(&0));
        counts.map(Self).ok_or_else(|| format!("`{text}` is not a list of positive counts, such as 15,10,5"))
    }
}

impl Display for Fanout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(&self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recycle {
    Auto,
    Off,
    Adaptive,
    /// R
    Period(u32),
}

impl FromStr for Recycle {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "off" => Ok(Self::Off),
            "adaptive" => Ok(Self::Adaptive),
            number => match number.parse() {
                Ok(period @ 1..) => Ok(Self::Period(period)),
                _ => Err(format!("`{text}` is not auto, off, adaptive or a positive number of steps")),
            },
        }
    }
}

impl Display for Recycle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Off => f.write_str("off"),
            Self::Adaptive => f.write_str("adaptive"),
            Self::Period(period) => period.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SplitChoice {
    Given,
    Full,
    /// The training, validation and test shares of each class.
    Shares([f64; 3]),
}

impl FromStr for SplitChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let valid = |shares: &[f64; 3]| {
            shares[0] > 0.0 && shares.iter().all(|share| *share >= 0.0) && shares.iter().sum::<f64>() < 1.0 + 1e-6
        };
        match text.trim().to_lowercase().as_str() {
            "given" => Ok(Self::Given),
            "full" => Ok(Self::Full),
            shares => list(shares)
                .and_then(|shares| shares.try_into().ok())
                .filter(valid)
                .map(Self::Shares)
                .ok_or_else(|| {
                    format!("`{text}` is not given, full, or three shares that sum to at most 1, such as 0.6,0.2,0.2")
                }),
        }
    }
}

impl Display for SplitChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Given => f.write_str("given"),
            Self::Full => f.write_str("full"),
            Self::Shares(shares) => f.write_str(&joined(shares)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Auto,
    Cpu,
    Cuda(usize),
}

impl FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            other => {
                let ordinal = other.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok());
                ordinal.map(Self::Cuda).ok_or_else(|| format!("`{text}` is not auto, cpu, cuda or cuda:N"))
            }
        }
    }
}

impl Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub usize);

impl Bytes {
    /// Rounded, for messages.
    pub fn readable(self) -> impl Display {
        bytesize::ByteSize(self.0 as u64).display().iec()
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size: bytesize::ByteSize =
            text.trim().parse().map_err(|_| format!("`{text}` is not a size, such as 8GiB"))?;
        Ok(Self(size.0 as usize))
    }
}

impl Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
