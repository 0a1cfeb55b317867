//! Finding every descendant of a child, even one that has left its group and lost its parent.
//!
//! A child is marked with a random number in its soft `RLIMIT_LOCKS`. Linux has ignored that limit
//! since 2.4, but every descendant inherits it, whatever becomes of its environment or its session.

#[cfg(target_os = "linux")]
pub use linux::DescendantMark;
#[cfg(not(target_os = "linux"))]
pub use other::DescendantMark;

#[cfg(target_os = "linux")]
mod linux {
    use std::ptr;

    use crate::sys::process_table;

    #[derive(Debug, Clone, Copy)]
    pub struct DescendantMark(libc::rlim64_t);

    impl DescendantMark {
        pub fn random() -> Self {
            Self(uuid::Uuid::new_v4().as_u64_pair().1 >> 2)
        }

        /// Marks a process, which is the caller if `id` is 0. This neither allocates nor locks, so
        /// it is safe between a fork and an exec.
        #[expect(unsafe_code)]
        pub fn apply(self, id: i32) {
            if let Some(limit) = locks_limit(id) {
                let marked = libc::rlimit64 { rlim_cur: self.0, ..limit };
                // SAFETY: the call reads the one limit that it is given.
                unsafe { libc::prlimit64(id, libc::RLIMIT_LOCKS, &marked, ptr::null_mut()) };
            }
        }

        /// The id and the group of each living process that has the mark, or descends from one that
        /// has.
        pub fn members(self) -> Vec<(i32, i32)> {
            let is_marked = |id: &i32| locks_limit(*id).is_some_and(|it| it.rlim_cur == self.0);
            let mut members: Vec<_> = process_table::ids().filter(is_marked).collect();
            // A sidecar that a tool has started gives its own children other marks, so children are
            // followed too.
            let mut next = 0;
            while let Some(&parent) = members.get(next) {
                for child in process_table::children(parent) {
                    if !members.contains(&child) {
                        self.apply(child);
                        members.push(child);
                    }
                }
                next += 1;
            }
            let processes = members.into_iter().filter_map(process_table::info);
            processes
                .filter(|process| !process.has_ended)
                .map(|process| (process.id, process.group))
                .collect()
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
    pub struct DescendantMark;

    impl DescendantMark {
        pub fn random() -> Self {
            Self
        }

        pub fn apply(self, _id: i32) {}

        pub fn members(self) -> Vec<(i32, i32)> {
            Vec::new()
        }
    }
}
