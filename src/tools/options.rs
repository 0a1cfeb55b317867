//! Combining the options that a tool declares with those that the configuration gives it.

use crate::protocol::ToolOptions;

/// The configuration wins, but cannot make a tool less safe: `confirm`, `secret` and `fixed` add
/// up, and the longer `once` holds.
pub fn overridden(declared: ToolOptions, configured: ToolOptions) -> ToolOptions {
    ToolOptions {
        confirm: declared.confirm.max(configured.confirm),
        once: [declared.once, configured.once].into_iter().flatten().max_by_key(|window| window.0),
        secret: joined(declared.secret, configured.secret),
        fixed: joined(declared.fixed, configured.fixed),
        timeout: configured.timeout.or(declared.timeout),
        retries: configured.retries.or(declared.retries),
        idempotent: configured.idempotent.or(declared.idempotent),
        cache_ttl: configured.cache_ttl.or(declared.cache_ttl),
        cache_scope: configured.cache_scope.or(declared.cache_scope),
        targets: configured.targets.or(declared.targets),
        tags: configured.tags.or(declared.tags),
        max_concurrency: configured.max_concurrency.or(declared.max_concurrency),
        max_calls: configured.max_calls.or(declared.max_calls),
        max_calls_per_minute: configured.max_calls_per_minute.or(declared.max_calls_per_minute),
        max_result_chars: configured.max_result_chars.or(declared.max_result_chars),
        repair: configured.repair.or(declared.repair),
        strict: configured.strict.or(declared.strict),
        identity: configured.identity.or(declared.identity),
        title: configured.title.or(declared.title),
        annotations: joined(declared.annotations, configured.annotations),
    }
}

/// Both collections in one. In a map, the entries of `b` win.
fn joined<T: Extend<I> + IntoIterator<Item = I>, I>(a: Option<T>, b: Option<T>) -> Option<T> {
    match (a, b) {
        (Some(mut a), Some(b)) => {
            a.extend(b);
            Some(a)
        }
        (a, b) => a.or(b),
    }
}
