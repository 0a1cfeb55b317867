//! Planning the checkpoints that keep each chain whole when parts of it are removed.

use serde::Serialize;

use super::chain::{Checkpoint, SessionChain, Signer};

/// A record's position in its session's chain, and the record's hash.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChainPosition {
    pub session: i64,
    pub seq: i64,
    pub hash: Vec<u8>,
}

/// The checkpoints of some sessions.
pub struct Checkpoints {
    /// How often the ledger had been pruned. This is read before the checkpoints, so that a plan
    /// made from outdated checkpoints is refused.
    pub prunings: i64,
    pub found: Vec<Checkpoint>,
}

/// What one transaction of pruning removes, and the checkpoints that it leaves.
#[derive(Debug, Default, Serialize)]
pub struct PruningPlan {
    /// The count in the [`Checkpoints`] that the plan was made from.
    pub prunings: i64,
    pub entries: Vec<i64>,
    /// How many records these entries have. If they have more by now, nothing is removed.
    pub records: i64,
    /// The sessions to remove, together with their checkpoints.
    pub sessions: Vec<i64>,
    /// The checkpoints that have been merged into the `added` ones.
    pub dropped: Vec<Checkpoint>,
    pub added: Vec<Checkpoint>,
}

impl PruningPlan {
    /// A plan that leaves checkpoints for `positions`, merged with those that they adjoin.
    pub fn covering(
        mut positions: Vec<ChainPosition>,
        existing: Checkpoints,
        signer: &Signer,
    ) -> Self {
        let mut plan = Self { prunings: existing.prunings, ..Self::default() };
        // Merging must not put a good seal on a forgery.
        let mut sound = existing.found;
        sound.retain(|checkpoint| checkpoint.seal == checkpoint.expected_seal(signer));
        positions.sort_unstable();
        let follows =
            |a: &ChainPosition, b: &ChainPosition| a.session == b.session && is_next(a.seq, b.seq);
        for adjacent in positions.chunk_by(follows) {
            let (first, last) = (&adjacent[0], &adjacent[adjacent.len() - 1]);
            let mut new = Checkpoint {
                session: first.session,
                first: first.seq,
                last: last.seq,
                head: last.hash.clone(),
                key_id: signer.key_id().map(str::to_owned),
                seal: Vec::new(),
            };
            // The previous new checkpoint may reach up to this one, if it has absorbed an old one
            // between them.
            if let Some(earlier) = plan.added.pop_if(|added| adjoin(added, &new)) {
                new.first = earlier.first;
            } else if let Some(at) = sound.iter().position(|old| adjoin(old, &new)) {
                new.first = sound[at].first;
                plan.dropped.push(sound.swap_remove(at));
            }
            if let Some(at) = sound.iter().position(|old| adjoin(&new, old)) {
                new.last = sound[at].last;
                new.head = sound[at].head.clone();
                plan.dropped.push(sound.swap_remove(at));
            }
            new.seal = new.expected_seal(signer).to_vec();
            plan.added.push(new);
        }
        plan
    }
}

fn adjoin(earlier: &Checkpoint, later: &Checkpoint) -> bool {
    earlier.session == later.session && is_next(earlier.last, later.first)
}

fn is_next(seq: i64, next: i64) -> bool {
    seq.checked_add(1) == Some(next)
}

/// Whether a session's whole chain is one sound checkpoint. Any other session stays, as evidence.
pub fn is_wholly_pruned(
    session: &SessionChain,
    checkpoints: &[Checkpoint],
    signer: &Signer,
) -> bool {
    let mut own = checkpoints.iter().filter(|checkpoint| checkpoint.session == session.number);
    let (Some(whole), None) = (own.next(), own.next()) else { return false };
    let sealer = signer.matching(session.key_id.as_deref());
    sealer.is_none_or(|sealer| session.seal == session.expected_seal(&sealer))
        && whole.first == 1
        && whole.last >= session.records
        && whole.key_id.as_deref() == signer.key_id()
        && whole.seal == whole.expected_seal(signer)
}
