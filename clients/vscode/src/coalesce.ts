/**
 * Makes `work` run one at a time. All who ask during a run share the one run that follows it, so
 * a burst of events costs two runs, and the last always sees the newest state.
 */
export function coalesce(work: () => Promise<void>): () => Promise<void> {
  let latest = Promise.resolve();
  let isQueued = false;
  const next = () => {
    isQueued = false;
    return work();
  };
  return () => {
    if (!isQueued) latest = latest.then(next, next);
    isQueued = true;
    return latest;
  };
}
