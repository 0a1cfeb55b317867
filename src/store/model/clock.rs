//! Times as the store keeps them: microseconds since 1970.

use std::time::Duration;

use jiff::Timestamp;

use crate::protocol::Time;

pub type Micros = i64;

pub fn now() -> Micros {
    Timestamp::now().as_microsecond()
}

pub fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}

pub fn time(micros: Micros) -> Time {
    Time(Timestamp::from_microsecond(micros).unwrap_or_default())
}
