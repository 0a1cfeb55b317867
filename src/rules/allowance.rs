//! The bounds on the work and the memory of all the rules together, for one call.

use std::cell::Cell;

use super::number::Number;

const MOST_STEPS: usize = 5_000_000;
/// Reading this many bytes of text counts as one step.
const BYTES_PER_STEP: usize = 64;
/// The lists and strings that rules have made may take this much at once, and [`ROOM_PER_BYTE`]
/// more for each byte of the call.
const LEAST_ROOM: usize = 16 << 20;
const ROOM_PER_BYTE: usize = 3;

/// A result, or the cause of a failure. A cause never quotes an argument's value.
pub type Outcome<T> = Result<T, String>;

/// The steps and the bytes that are left.
#[derive(Debug)]
pub struct Allowance {
    steps: Cell<usize>,
    room: Cell<usize>,
}

impl Allowance {
    pub fn for_call(bytes: usize) -> Self {
        let room = bytes.saturating_mul(ROOM_PER_BYTE).saturating_add(LEAST_ROOM);
        Self { steps: Cell::new(MOST_STEPS), room: Cell::new(room) }
    }

    pub fn spend(&self, steps: usize) -> Outcome<()> {
        self.steps.set(self.steps.get().saturating_sub(steps));
        if self.is_spent() {
            return Err(format!("it takes over {MOST_STEPS} steps, so send smaller arguments"));
        }
        Ok(())
    }

    pub fn read(&self, text: &str) -> Outcome<()> {
        self.read_bytes(text.len())
    }

    pub fn read_bytes(&self, bytes: usize) -> Outcome<()> {
        self.spend(bytes / BYTES_PER_STEP)
    }

    pub fn compute(&self, number: &Number) -> Outcome<()> {
        self.spend(if let Number::Small(..) = number { 0 } else { 16 * number.words().pow(2) })
    }

    pub fn is_spent(&self) -> bool {
        self.steps.get() == 0
    }

    pub fn reserve(&self, bytes: usize) -> Outcome<Reservation<'_>> {
        let mut reservation = Reservation { room: &self.room, bytes: 0 };
        reservation.grow(bytes).map(|()| reservation)
    }
}

/// The memory of one list or string. Dropping it gives the room back.
#[derive(Debug)]
pub struct Reservation<'a> {
    room: &'a Cell<usize>,
    bytes: usize,
}

impl Reservation<'_> {
    pub fn grow(&mut self, bytes: usize) -> Outcome<()> {
        let left = self.room.get().checked_sub(bytes);
        self.room.set(left.ok_or("its results take too much memory, so send smaller arguments")?);
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.room.set(self.room.get() + self.bytes);
    }
}
