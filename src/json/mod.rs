//! Reading, comparing and changing JSON without losing digits or the order of keys.

mod digest;
mod document;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod merge;
mod number;
mod pairing;
mod pointer;
mod rewrite;
mod scan;
mod schema;
mod surrogates;
mod tree;

pub use self::digest::{digest, digest_of_meaning, for_digest};
pub use self::document::{DEEPEST, Document, Kind, Members, Node, Parts};
pub use self::merge::{Merge, Shapes};
pub use self::number::{Digits, holds_number_that_may_be_rounded};
pub use self::pairing::{has_same_structure, origins};
pub use self::pointer::{child_pointer, pointer_segments, pointer_step};
pub use self::rewrite::{Rewrite, retain};
pub use self::scan::{count_values, nests_deeper_than};
pub use self::schema::{allows_type, branches, has_type};
pub use self::surrogates::without_lone_surrogates;
pub use self::tree::{parse, size_of_object, without_position};
