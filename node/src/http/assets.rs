//! The dashboard's files, compiled into the binary as they are: there is no build step.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;

macro_rules! files {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../dashboard/", $name))),)*]
    };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "styles/base.css",
    "styles/frame.css",
    "styles/messages.css",
    "styles/controls.css",
    "styles/tables.css",
    "styles/graphs.css",
    "api.js",
    "chart.js",
    "dialog.js",
    "dom.js",
    "flow.js",
    "format.js",
    "main.js",
    "page.js",
    "route.js",
    "table.js",
    "theme.js",
    "widgets.js",
    "pages/cluster.js",
    "pages/editor.js",
    "pages/group.js",
    "pages/groups.js",
    "pages/job-graph.js",
    "pages/job.js",
    "pages/jobs.js",
    "pages/lineage.js",
    "pages/overview.js",
    "pages/produce.js",
    "pages/record.js",
    "pages/records.js",
    "pages/seek.js",
    "pages/topic-settings.js",
    "pages/topic.js",
    "pages/topics.js",
];

pub(super) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(name, text)| {
        let (path, content_type) = match name.rsplit('.').next() {
            Some("html") => ("/".to_owned(), "text/html; charset=utf-8"),
            Some("css") => (format!("/assets/{name}"), "text/css; charset=utf-8"),
            Some("svg") => (format!("/assets/{name}"), "image/svg+xml"),
            _ => (format!("/assets/{name}"), "text/javascript; charset=utf-8"),
        };
        routes.route(&path, get(async move || ([(CONTENT_TYPE, content_type), (CACHE_CONTROL, "no-cache")], text)))
    })
}
