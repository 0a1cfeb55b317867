//! Reading a ledger of any size in bounded memory.

use crate::cli::outcome::Failure;
use crate::store::{Filter, Order, Store, Story};

/// Goes through the matching entries, oldest first, a page at a time. It ends at the entry that
/// is the newest now, however fast more arrive.
pub async fn for_each_page(
    store: &Store,
    filter: Filter,
    mut visit: impl FnMut(&[Story]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let (last, mut next) = (store.last_entry().await?, Some(0));
    while next.is_some_and(|number| number <= last) {
        let mut page = store.page(filter.clone(), Order::OldestFirst, next, usize::MAX).await?;
        page.stories.retain(|story| story.number <= last);
        visit(&page.stories)?;
        next = page.next;
    }
    Ok(())
}
