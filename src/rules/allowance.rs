//! The bounds on the work and the memory of all the rules together, for one call.

use std::cell::Cell;

use super::failure::EvalResult;
use super::number::ExactNumber;

const MOST_STEPS: usize = 5_000_000;
/// Reading this many bytes of text counts as one step.
const BYTES_PER_STEP: usize = 64;
/// The lists and strings that expressions compute may take this much memory at once, and
/// [`MEMORY_PER_CALL_BYTE`] more for each byte of the call.
const BASE_MEMORY: usize = 16 << 20;
const MEMORY_PER_CALL_BYTE: usize = 3;

/// The steps of work and the bytes of memory that one call's evaluation has left.
#[derive(Debug)]
pub struct Allowance {
    steps: Cell<usize>,
    memory: Cell<usize>,
}

impl Allowance {
    pub fn for_call(bytes: usize) -> Self {
        let memory = bytes.saturating_mul(MEMORY_PER_CALL_BYTE).saturating_add(BASE_MEMORY);
        Self { steps: Cell::new(MOST_STEPS), memory: Cell::new(memory) }
    }

    pub fn spend(&self, steps: usize) -> EvalResult<()> {
        self.steps.set(self.steps.get().saturating_sub(steps));
        if self.is_spent() {
            return Err(
                format!("it takes over {MOST_STEPS} steps, so send smaller arguments").into()
            );
        }
        Ok(())
    }

    pub fn spend_on_text(&self, text: &str) -> EvalResult<()> {
        self.spend_on_bytes(text.len())
    }

    pub fn spend_on_bytes(&self, bytes: usize) -> EvalResult<()> {
        self.spend(bytes / BYTES_PER_STEP)
    }

    /// Arithmetic on a big number takes time in proportion to the square of its size.
    pub fn spend_on_number(&self, number: &ExactNumber) -> EvalResult<()> {
        let steps = match number {
            ExactNumber::Small(..) => 0,
            ExactNumber::Big(_) => 16 * number.words().pow(2),
        };
        self.spend(steps)
    }

    pub fn is_spent(&self) -> bool {
        self.steps.get() == 0
    }

    pub fn reserve(&self, bytes: usize) -> EvalResult<ReservedMemory<'_>> {
        let mut reservation = ReservedMemory { memory: &self.memory, bytes: 0 };
        reservation.grow(bytes)?;
        Ok(reservation)
    }
}

/// The memory of one list or string. Dropping it gives the memory back to the allowance.
#[derive(Debug)]
pub struct ReservedMemory<'a> {
    memory: &'a Cell<usize>,
    bytes: usize,
}

impl ReservedMemory<'_> {
    pub fn grow(&mut self, bytes: usize) -> EvalResult<()> {
        let left = self.memory.get().checked_sub(bytes);
        self.memory.set(left.ok_or("its results take too much memory, so send smaller arguments")?);
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for ReservedMemory<'_> {
    fn drop(&mut self) {
        self.memory.set(self.memory.get() + self.bytes);
    }
}
