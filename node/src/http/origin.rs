//! Keeps pages from other sites, open in an operator's browser, from changing anything or reading records.
//!
//! Browsers send `Origin` with every write and every read from another origin, and other clients send none. A site can
//! also point a name of its own at this node, and so seem to be the same origin. `Host` gives that away.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, HOST, HeaderName, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;
use skidway_config::NodeSettings;

use super::ApiError;

/// No markup from a record could run or load anything even if it reached the page, and no other site may frame it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(super) struct OwnNames(Vec<String>);

impl OwnNames {
    pub fn new(advertised: String, settings: &NodeSettings) -> Self {
        let listeners = settings.client_listeners().into_iter().map(|listener| listener.advertised.host);
        Self(listeners.chain([advertised, "localhost".into()]).chain(settings.http_allowed_hosts.clone()).collect())
    }

    fn has(&self, host: &str) -> bool {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.0.iter().any(|own| own.eq_ignore_ascii_case(host))
    }
}

pub(super) async fn refuse_foreign_pages(
    State(names): State<Arc<OwnNames>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    check(&names, request.headers())?;
    Ok(next.run(request).await)
}

fn check(names: &OwnNames, headers: &HeaderMap) -> Result<(), ApiError> {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header(HOST).unwrap_or("localhost");
    if !host.parse::<Authority>().is_ok_and(|authority| names.has(authority.host())) {
        let cause = format!("this node is not called {host:?}; if it should be, add the name to http.allowed.hosts");
        return Err(ApiError(StatusCode::FORBIDDEN, cause));
    }
    let is_own = |origin: Uri| origin.scheme().is_some() && origin.authority().is_some_and(|own| own == host);
    if header(ORIGIN).is_some_and(|origin| !origin.parse().is_ok_and(is_own)) {
        return Err(ApiError(StatusCode::FORBIDDEN, "a page from another origin may not use this API".into()));
    }
    Ok(())
}

pub(super) async fn confine(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
