//! Finds out who sent a request, and holds them to the route's rule. Every request passes through here.
//!
//! Once some Kafka listener makes its clients prove who they are, so does this port.

use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts, MatchedPath, RawPathParams, Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use skidway_broker::{JOB_GROUP_PREFIX, Principal, Resource, Rights};
use skidway_protocol::acl::Operation::Read;

use super::rules::{Needs, Rule, rule};
use super::{ApiError, Peer};
use crate::caller::Caller;
use crate::job::Jobs;

const CHALLENGE: HeaderValue = HeaderValue::from_static("Basic realm=\"Skidway\", charset=\"UTF-8\"");

/// What the gate hands to a handler.
#[derive(Clone)]
pub(super) struct Visitor {
    pub caller: Caller,
    pub rights: Rights,
}

pub(super) struct Gate {
    jobs: Arc<Jobs>,
    needs_login: bool,
}

impl Gate {
    pub fn new(jobs: Arc<Jobs>) -> Arc<Self> {
        Arc::new(Self { needs_login: jobs.broker.settings().authenticates_clients(), jobs })
    }
}

pub(super) async fn admit(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let mut response = pass(&gate, request, next).await.into_response();
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, CHALLENGE);
    }
    response
}

async fn pass(gate: &Gate, request: Request, next: Next) -> Result<Response, ApiError> {
    let (mut parts, body) = request.into_parts();
    let method = if parts.method == Method::HEAD { Method::GET } else { parts.method.clone() };
    let route = parts.extensions.get::<MatchedPath>().cloned();
    let rule = route.as_ref().and_then(|route| rule(method.as_str(), route.as_str()));
    if let Some(Rule { needs: Needs::Nothing, .. }) = rule {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    }
    let (caller, broker) = (gate.identify(&parts).await?, &gate.jobs.broker);
    let route = route.ok_or_else(|| ApiError::missing("there is no such route".into()))?;
    let wrong_method = || ApiError(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method".into());
    let Rule { needs, action } = rule.ok_or_else(wrong_method)?;
    let rights = caller.rights(broker, || format!("{method} {}", route.as_str()));
    if !rights.is_unlimited() && broker.image().index == 0 {
        return Err(ApiError::unavailable("this node has not read the ACLs yet"));
    }
    let names = RawPathParams::from_request_parts(&mut parts, &()).await;
    let names = names.map_err(|rejection| ApiError(rejection.status(), rejection.body_text()))?;
    let name = names.iter().next().map_or("", |(_, name)| name);
    match needs {
        Needs::Nothing | Needs::Login | Needs::ByHandler => {}
        Needs::Cluster(operation) => rights.check(operation, Resource::Cluster)?,
        Needs::Topic(operation) => rights.check(operation, Resource::Topic(name))?,
        Needs::Group(operation) => rights.check(operation, Resource::Group(name))?,
        Needs::Job(operation) => gate.jobs.check_access(&caller, &rights, operation, name).await?,
        Needs::SomeJob => rights.check_some(Read, Resource::Group(JOB_GROUP_PREFIX))?,
        Needs::SomeTopic => rights.check_some(Read, Resource::Topic(""))?,
    }
    parts.extensions.insert(Visitor { caller: caller.clone(), rights });
    let response = next.run(Request::from_parts(parts, body)).await;
    if let Some(action) = action.filter(|_| response.status().is_success()) {
        caller.log_action(broker, format_args!("{action} {name:?}"));
    }
    Ok(response)
}

impl Gate {
    /// A password comes before a certificate, and a wrong one is never taken for none.
    async fn identify(&self, parts: &Parts) -> Result<Caller, ApiError> {
        let ConnectInfo(peer) =
            parts.extensions.get::<ConnectInfo<Peer>>().expect("the server adds it to each request");
        let (broker, host) = (&self.jobs.broker, peer.address.ip());
        let refuse = |cause: &str| ApiError(StatusCode::UNAUTHORIZED, cause.into());
        // A node that checks nothing has no use for the header, which a proxy may have set for itself.
        let Some(header) = parts.headers.get(AUTHORIZATION).filter(|_| self.needs_login || broker.has_authorizer())
        else {
            return match &peer.principal {
                Principal::Anonymous if self.needs_login => Err(refuse("give a user's name and password")),
                principal => Ok(Caller::new(principal, host)),
            };
        };
        let (user, password) = basic(header).ok_or_else(|| refuse("the Authorization header is not HTTP Basic"))?;
        if let Some(principal) = broker.check_password(&user, &password).await {
            return Ok(Caller::new(&principal, host));
        }
        // Not the name, in whose place people type their passwords.
        broker.log_denial(&Principal::Anonymous, host, "HTTP", "a login: wrong name or password");
        broker.host().sleep(broker.settings().connection_failed_authentication_delay_ms as u64).await;
        Err(refuse("the user's name or password is wrong"))
    }
}

fn basic(header: &HeaderValue) -> Option<(String, String)> {
    let (_, encoded) =
        header.to_str().ok()?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    decoded.split_once(':').map(|(user, password)| (user.into(), password.into()))
}
