//! Moving the state of a folder to PostgreSQL.
//!
//! The folder is marked as moved before the database commits, and no sidecar opens a marked folder.
//! So however the move is cut off, an approval is never usable in both.

use std::path::Path;
use std::sync::Arc;

use super::model::dump::Destination;
use super::model::error::{Result, StoreError};
use super::postgres::{Address, Import};
use super::sqlite::Export;

/// How many records were copied. `None` if an earlier move had done it.
pub async fn copy(folder: &Path, to: &Arc<Address>) -> Result<Option<u64>> {
    let from = folder.display();
    let (source, target) = (Export::open(folder)?, Import::begin(to).await?);
    if let Some(earlier) = source.destination()? {
        if earlier.store_id != target.store_id {
            let message = format!("The state in {from} has been moved to {} already.", earlier.url);
            return Err(StoreError::failed(message));
        }
        if target.move_id == Some(earlier.move_id) {
            return Ok(None);
        }
        // That move was cut off, and cannot commit any more: this one has its lock.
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
        Err(error) => return source.unmark().and(Err(error)),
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
    // After the mark, so that a sidecar either is seen here or has seen the mark.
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
    target.complete(move_id).await.map(|()| records)
}
