//! The filtered ledger as a file, sent as it is read.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use serde::Deserialize;

use super::filters::FilterParams;
use crate::report::{ExportFormat, Pages};
use crate::store::StoreError;
use crate::ui::page::{ProblemPage, Rendered, Visit};

#[derive(Deserialize)]
pub struct ExportParams {
    format: Option<String>,
}

pub async fn download(
    visit: Visit,
    Query(filters): Query<FilterParams>,
    Query(params): Query<ExportParams>,
) -> Rendered {
    let (format, extension, media_type) = match params.format.as_deref() {
        Some("csv") => (ExportFormat::Csv, "csv", "text/csv; charset=utf-8"),
        Some("jsonl") | None => (ExportFormat::Jsonl, "jsonl", "application/jsonl"),
        Some(_) => return Err(ProblemPage::bad_request("A format is csv or jsonl.")),
    };
    let filter = filters.in_store(visit.store()).map_err(ProblemPage::bad_request)?;
    let slot = Arc::clone(&visit.app.exports).try_acquire_owned().map_err(|_| {
        ProblemPage::new(
            StatusCode::TOO_MANY_REQUESTS,
            "Other exports are running",
            "Try again shortly.",
        )
    })?;
    let pages = Pages::of(visit.store(), filter).await?;
    // An error cuts the connection, so that the browser does not take a partial file for a whole
    // one.
    let rows = stream::try_unfold((pages, slot), move |(mut pages, slot)| async move {
        let histories = pages.next().await?;
        Ok::<_, StoreError>(histories.map(|histories| (format.rows(&histories), (pages, slot))))
    });
    let body = Body::from_stream(stream::iter([Ok(format.header())]).chain(rows));
    let disposition = format!("attachment; filename=\"ledger.{extension}\"");
    Ok(([(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, &disposition)], body).into_response())
}
