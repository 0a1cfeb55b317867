//! Moving the state of a folder to PostgreSQL.
//!
//! The folder is marked as moved before the database commits, and no sidecar opens a marked folder.
//! Wherever the move is cut off, an approval is therefore never usable in both places.

use std::path::Path;
use std::sync::Arc;

use super::model::dump::Destination;
use super::model::error::{Result, StoreError};
use super::postgres::{Address, Import};
use super::sqlite::Export;

/// Moves the state, and gives the number of records copied. `None` if an earlier move had
/// completed.
pub async fn copy(folder: &Path, to: &Arc<Address>) -> Result<Option<u64>> {
    let from = folder.display();
    let source = Export::open(folder)?;
    let target = Import::begin(to).await?;
    if let Some(earlier) = source.destination()? {
        if earlier.store_id != target.store_id {
            let message = format!("The state in {from} has been moved to {} already.", earlier.url);
            return Err(StoreError::failed(message));
        }
        if target.move_id == Some(earlier.move_id) {
            return Ok(None);
        }
        // The earlier move was cut off. It cannot commit any more, because `target` holds the lock
        // that it had.
        source.unmark()?;
    }
    if !target.is_empty {
        return Err(StoreError::failed(format!(
            "The store {to} has a ledger already, and two cannot be merged. Nothing was changed. \
             Copy to a database in which no call has been made."
        )));
    }
    let move_id = uuid::Uuid::new_v4().to_string();
    let store_id = target.store_id.clone();
    source.mark(&Destination { url: to.to_string(), store_id, move_id: move_id.clone() })?;
    let records = match fill(&source, &target, &move_id, folder).await {
        Ok(records) => records,
        Err(error) => {
            source.unmark()?;
            return Err(error);
        }
    };
    target.commit().await.map_err(|error| {
        StoreError::failed(format!(
            "{error} The copy may or may not have been committed, so {from} stays closed. Run this \
             command again to find out, and to complete it."
        ))
    })?;
    Ok(Some(records))
}

async fn fill(source: &Export, target: &Import, move_id: &str, folder: &Path) -> Result<u64> {
    // This check comes after the folder is marked, so that a starting sidecar either is seen here
    // or sees the mark.
    if source.is_in_use() {
        let from = folder.display();
        let message =
            format!("A sidecar is using {from}. Stop it, and then copy. Nothing was changed.");
        return Err(StoreError::failed(message));
    }
    let mut records = 0;
    let add = async |table, rows: Vec<_>| {
        if table == "records" {
            records += rows.len() as u64;
        }
        target.add(table, &rows).await
    };
    source.each_batch(add).await?;
    target.complete(move_id).await?;
    Ok(records)
}
