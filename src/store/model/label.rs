//! The labels by which entries are found. Their keys are a stored format.

use sha2::{Digest, Sha256};

use crate::protocol::Context;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Label {
    Tool,
    Call,
    Run,
    Thread,
    User,
    Agent,
}

impl Label {
    pub const IN_CONTEXT: [Self; 4] = [Self::Run, Self::Thread, Self::User, Self::Agent];

    /// The label's name, as the wire spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Call => "callId",
            Self::Run => "runId",
            Self::Thread => "threadId",
            Self::User => "userId",
            Self::Agent => "agent",
        }
    }

    /// The label's value in a context, as filters spell it.
    pub fn of(self, context: &Context) -> Option<String> {
        let value = context.get(self.name())?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }

    /// The number that an index holds in place of the label's value, which may be of any length.
    pub fn key(self, value: &str) -> i64 {
        let hash = Sha256::new().chain_update(self.name()).chain_update(":").chain_update(value);
        let hash = hash.finalize();
        i64::from_be_bytes(std::array::from_fn(|n| hash[n]))
    }

    pub fn key_in(self, context: &Context) -> Option<i64> {
        self.of(context).map(|value| self.key(&value))
    }
}
