//! Strings and lists that an expression has computed. Each holds its memory in the allowance.

use std::rc::Rc;

use super::allowance::{Allowance, ReservedMemory};
use super::failure::EvalResult;

/// What a computed value takes besides its contents: its header, and the allocator's share.
const OVERHEAD: usize = 80;

#[derive(Debug)]
pub struct Computed<'a, T> {
    pub contents: T,
    _memory: ReservedMemory<'a>,
}

impl<'a> Computed<'a, String> {
    pub fn string(
        bytes: usize,
        allowance: &'a Allowance,
        make: impl FnOnce() -> String,
    ) -> EvalResult<Rc<Self>> {
        let memory = allowance.reserve(OVERHEAD + bytes)?;
        Ok(Rc::new(Self { contents: make(), _memory: memory }))
    }
}

impl<'a, T> Computed<'a, Vec<T>> {
    /// Grows the vector by hand, so that each growth is reserved before it is allocated.
    pub fn collect(
        parts: impl Iterator<Item = EvalResult<T>>,
        allowance: &'a Allowance,
    ) -> EvalResult<Rc<Self>> {
        let (mut contents, mut memory) = (Vec::new(), allowance.reserve(OVERHEAD)?);
        for part in parts {
            if contents.len() == contents.capacity() {
                let more = 2 + contents.len() / 2;
                memory.grow(more * size_of::<T>())?;
                contents.reserve_exact(more);
            }
            contents.push(part?);
        }
        Ok(Rc::new(Self { contents, _memory: memory }))
    }
}
