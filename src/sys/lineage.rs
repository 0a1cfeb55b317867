//! Finding all that a child has started, also what has left its group and lost its parent.
//!
//! A child is marked with a random number in its soft `RLIMIT_LOCKS`. Linux has ignored that limit
//! since 2.4, but every descendant inherits it, whatever becomes of its environment or its session.

#[cfg(target_os = "linux")]
pub use linux::Lineage;
#[cfg(not(target_os = "linux"))]
pub use other::Lineage;

#[cfg(target_os = "linux")]
mod linux {
    use std::ptr;

    use crate::sys::process_table::{self, Entry};

    #[derive(Debug, Clone, Copy)]
    pub struct Lineage(libc::rlim64_t);

    impl Lineage {
        pub fn random() -> Self {
            Self(uuid::Uuid::new_v4().as_u64_pair().1 >> 2)
        }

        /// An `id` of 0 is the caller. It neither allocates nor locks.
        #[expect(unsafe_code)]
        pub fn mark(self, id: i32) {
            if let Some(limit) = locks_limit(id) {
                let marked = libc::rlimit64 { rlim_cur: self.0, ..limit };
                // SAFETY: the call reads the one limit that it is given.
                unsafe { libc::prlimit64(id, libc::RLIMIT_LOCKS, &marked, ptr::null_mut()) };
            }
        }

        /// The id and the group of each living member.
        pub fn members(self) -> Vec<(i32, i32)> {
            let is_marked =
                |entry: &Entry| locks_limit(entry.id).is_some_and(|it| it.rlim_cur == self.0);
            let living = process_table::all().filter(|entry| !entry.has_ended);
            let (mut members, mut others): (Vec<_>, Vec<_>) = living.partition(is_marked);
            // A sidecar that a tool has started gives its own children other marks.
            let mut next = 0;
            while let Some(parent) = members.get(next).map(|entry| entry.id) {
                for child in others.extract_if(.., |entry| entry.parent == parent) {
                    self.mark(child.id);
                    members.push(child);
                }
                next += 1;
            }
            members.iter().map(|entry| (entry.id, entry.group)).collect()
        }
    }

    #[expect(unsafe_code)]
    fn locks_limit(id: i32) -> Option<libc::rlimit64> {
        let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call writes the one limit that it is given.
        let result = unsafe { libc::prlimit64(id, libc::RLIMIT_LOCKS, ptr::null(), &mut limit) };
        (result == 0).then_some(limit)
    }
}

/// Elsewhere, only a child's group can be found.
#[cfg(not(target_os = "linux"))]
mod other {
    #[derive(Debug, Clone, Copy)]
    pub struct Lineage;

    impl Lineage {
        pub fn random() -> Self {
            Self
        }

        pub fn mark(self, _id: i32) {}

        pub fn members(self) -> Vec<(i32, i32)> {
            Vec::new()
        }
    }
}
