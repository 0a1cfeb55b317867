//! Turning away an address from which too many sign-ins have failed.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(60);
const MOST_PER_ADDRESS: usize = 10;
/// The most failures within `WINDOW` from all addresses together, which also bounds the table.
const MOST_IN_ALL: usize = 1000;

#[derive(Default)]
pub struct FailedSignIns(Mutex<VecDeque<(Instant, IpAddr)>>);

impl FailedSignIns {
    /// Notes a try. False if the address may not try now. A try counts as failed from its start, so
    /// that many tries at once get no further than the same tries in a row.
    pub fn begin(&self, address: IpAddr) -> bool {
        let mut failures = self.0.lock();
        failures.retain(|(time, _)| time.elapsed() < WINDOW);
        let own = failures.iter().filter(|(_, from)| *from == address).count();
        let may_try = own < MOST_PER_ADDRESS && failures.len() < MOST_IN_ALL;
        if may_try {
            failures.push_back((Instant::now(), address));
        }
        may_try
    }

    /// Takes back a try that turned out not to fail.
    pub fn take_back(&self, address: IpAddr) {
        let mut failures = self.0.lock();
        if let Some(latest) = failures.iter().rposition(|(_, from)| *from == address) {
            failures.remove(latest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_address_is_turned_away_for_a_minute_and_others_are_not() {
        let (failed, [one, other]) = (FailedSignIns::default(), [[10, 0, 0, 1], [10, 0, 0, 2]]);
        assert!((0..MOST_PER_ADDRESS).all(|_| failed.begin(one.into())));
        assert!(!failed.begin(one.into()));
        for _ in 0..2 * MOST_PER_ADDRESS {
            assert!(failed.begin(other.into()));
            failed.take_back(other.into());
        }
        tokio::time::advance(WINDOW).await;
        assert!(failed.begin(one.into()));
    }
}
