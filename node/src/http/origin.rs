//! Keeps pages from other sites, open in an operator's browser, from changing anything.
//!
//! Browsers send `Origin` with every write, and other clients send none.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;

use super::ApiError;

pub(super) async fn refuse_foreign_writes(
    State(own_host): State<Arc<str>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let headers = request.headers();
    if !request.method().is_safe() && headers.contains_key(ORIGIN) && is_own_page(headers, &own_host) != Some(true) {
        return Err(ApiError(StatusCode::FORBIDDEN, "a page from another origin may not change anything".into()));
    }
    Ok(next.run(request).await)
}

fn is_own_page(headers: &HeaderMap, own_host: &str) -> Option<bool> {
    let origin: Uri = headers.get(ORIGIN)?.to_str().ok()?.parse().ok()?;
    let (authority, host) = (origin.authority()?, origin.host()?);
    // Any other name could be one that its owner has pointed at this node for the occasion.
    let is_own_name = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || host.eq_ignore_ascii_case("localhost")
        || host.eq_ignore_ascii_case(own_host);
    Some(origin.scheme().is_some() && is_own_name && authority == headers.get(HOST)?.to_str().ok()?)
}
