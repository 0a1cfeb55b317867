//! A moment as people name it: an age, a date or a time.

use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::{Seconds, Time};

/// An age such as `1d`, a date, or a time. A date or a time without an offset is in the local time
/// zone.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub enum Moment {
    Ago(Duration),
    At(Time),
}

impl Moment {
    pub fn as_of(self, now: Timestamp) -> Time {
        match self {
            Self::Ago(age) => Time(now.checked_sub(age).unwrap_or(Timestamp::UNIX_EPOCH)),
            Self::At(time) => time,
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(age) = parse_age(text) {
            return Ok(Self::Ago(age));
        }
        match text.parse().ok().or_else(|| parse_local_time(text)) {
            Some(time) => Ok(Self::At(Time(time))),
            None => Err("expected an age (90s, 15m, 2h, 7d, 4w), a date (2026-01-31) or a time \
                         (2026-01-31T09:00:00Z)"),
        }
    }
}

impl TryFrom<String> for Moment {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        match moment {
            Moment::Ago(age) => format!("{}s", age.as_secs_f64()),
            Moment::At(time) => time.0.to_string(),
        }
    }
}

fn parse_local_time(text: &str) -> Option<Timestamp> {
    TimeZone::system().to_timestamp(text.parse().ok()?).ok()
}

fn parse_age(text: &str) -> Option<Duration> {
    let units = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0), ("w", 604_800.0)];
    let (number, unit) =
        units.iter().find_map(|(name, unit)| Some((text.strip_suffix(name)?, unit)))?;
    Seconds::new(number.parse::<f64>().ok()? * unit).map(|seconds| seconds.0)
}
