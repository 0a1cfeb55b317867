//! The growing pause between tries to reach a server.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct RetryPause {
    pub pause: Duration,
}

impl RetryPause {
    pub fn new() -> Self {
        Self { pause: FIRST_PAUSE }
    }

    pub fn double(&mut self) {
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }
}
