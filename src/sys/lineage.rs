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

    use crate::sys::process_table;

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
            let is_marked = |id: &i32| locks_limit(*id).is_some_and(|it| it.rlim_cur == self.0);
            let mut members: Vec<_> = process_table::ids().filter(is_marked).collect();
            // A sidecar that a tool has started gives its own children other marks.
            let mut next = 0;
            while let Some(&parent) = members.get(next) {
                for child in process_table::children(parent) {
                    if !members.contains(&child) {
                        self.mark(child);
                        members.push(child);
                    }
                }
                next += 1;
            }
            let entries = members.into_iter().filter_map(process_table::entry);
            entries.filter(|entry| !entry.has_ended).map(|entry| (entry.id, entry.group)).collect()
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
