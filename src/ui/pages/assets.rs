//! The style sheet, the script and the icon.

use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use crate::ui::page::{ProblemPage, Rendered};

const STYLE: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/content.css"),
    include_str!("../assets/forms.css"),
    include_str!("../assets/charts.css"),
    include_str!("../assets/widths.css"),
);

pub async fn send(Path(name): Path<String>) -> Rendered {
    let (media_type, text) = match name.as_str() {
        "style.css" => ("text/css; charset=utf-8", STYLE),
        "page.js" => ("text/javascript; charset=utf-8", include_str!("../assets/page.js")),
        "icon.svg" => ("image/svg+xml", include_str!("../assets/icon.svg")),
        _ => return Err(ProblemPage::not_found("Check the address.")),
    };
    Ok(([(CONTENT_TYPE, media_type)], text).into_response())
}
