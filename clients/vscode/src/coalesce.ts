/**
 * Wraps `work` so that its runs never overlap. All calls during one run share the single run that
 * follows it. So a burst of events costs two runs, and the last one sees the newest state.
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
