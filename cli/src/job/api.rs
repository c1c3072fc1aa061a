//! The HTTP API of whichever node answers, found through the brokers.
//!
//! A request that may have arrived is repeated only if that is harmless.

use std::fs::File;
use std::io::{self, Read};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use skidway_node::{Explanation, JobView, QueryRequest, Restoration, Submission, Submitted, Update, Updated};
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderValue, Request, Response, StatusCode};
use ureq::middleware::MiddlewareNext;
use ureq::{Agent, Body, SendBody};

use super::https;
use crate::client::{Client, is_loopback};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// A node that is slower than this over a question is passed over, and the question is asked again.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(10);
/// The node compiles a module before it answers.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const FIRST_POLL_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_POLL_PAUSE: Duration = Duration::from_millis(100);
const MAX_ANSWER_BYTES: u64 = 1 << 30;

pub struct Api {
    client: Client,
    /// The agent for one node, and the URL of its jobs. `None` after a failure, until the brokers have been asked again.
    node: Option<(Agent, String)>,
    pub timeout: Duration,
}

#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{error}")]
struct Refused {
    #[serde(skip)]
    status: StatusCode,
    error: String,
}

impl Api {
    /// `timeout` is how long a request is retried.
    pub fn new(mut client: Client, timeout: Duration) -> Result<Self> {
        Ok(Self { node: Some(find_node(&mut client)?), client, timeout })
    }

    pub fn list(&mut self) -> Result<Vec<JobView>> {
        self.ask("")
    }

    pub fn describe(&mut self, name: &str) -> Result<JobView> {
        self.ask(&path(name))
    }

    pub fn why(&mut self, name: &str) -> Result<Explanation> {
        self.ask(&format!("{}/why", path(name)))
    }

    pub fn submit(&mut self, submission: &Submission) -> Result<Submitted> {
        // Waits for a node that is ready, since the submission itself is sent only once.
        self.list()?;
        self.once(|agent, url| agent.post(url).send_json(submission))
    }

    /// Stores a module, and gives the name that a job's text calls it by.
    pub fn upload(&mut self, wasm: &[u8]) -> Result<String> {
        #[derive(Deserialize)]
        struct Uploaded {
            module: String,
        }
        let uploaded: Uploaded = self.retry(|agent, url| {
            let post = agent.post(format!("{}modules", url.trim_end_matches("jobs"))).config();
            post.timeout_global(Some(UPLOAD_TIMEOUT)).build().content_type("application/wasm").send(wasm)
        })?;
        Ok(uploaded.module)
    }

    /// The lines of the answer, which go on for as long as the query does.
    pub fn query(&mut self, request: &QueryRequest) -> Result<impl Read + Send + use<>> {
        self.list()?;
        let response = self.exchange(|agent, url| {
            let post = agent.post(format!("{}queries", url.trim_end_matches("jobs"))).config();
            post.timeout_global(None).timeout_connect(Some(QUESTION_TIMEOUT)).build().send_json(request)
        })?;
        Ok(response.into_body().into_reader())
    }

    /// `verb` is `stop`, `resume` or `rescale`, with any query.
    pub fn order(&mut self, name: &str, verb: &str) -> Result<JobView> {
        self.retry(|agent, url| agent.post(format!("{url}{}/{verb}", path(name))).send_empty())
    }

    /// For an order that is not harmless to repeat.
    pub fn order_once(&mut self, name: &str, verb: &str) -> Result<JobView> {
        self.describe(name)?;
        self.once(|agent, url| agent.post(format!("{url}{}/{verb}", path(name))).send_empty())
    }

    pub fn update(&mut self, name: &str, update: &Update) -> Result<Updated> {
        self.retry(|agent, url| agent.post(format!("{url}{}/update", path(name))).send_json(update))
    }

    /// The file, for as long as it takes.
    pub fn savepoint(&mut self, name: &str) -> Result<impl Read + use<>> {
        self.describe(name)?;
        let response = self.exchange(|agent, url| {
            let get = agent.get(format!("{url}{}/savepoint", path(name))).config();
            get.timeout_global(None).timeout_connect(Some(QUESTION_TIMEOUT)).build().call()
        })?;
        Ok(response.into_body().into_reader())
    }

    pub fn restore(&mut self, submission: &Submission, options: Restoration, savepoint: &File) -> Result<Submitted> {
        self.list()?;
        let (Restoration { drop_state, skip_lost }, line) = (options, serde_json::to_string(submission)? + "\n");
        self.once(|agent, url| {
            let url = format!("{}restores?drop_state={drop_state}&skip_lost={skip_lost}", url.trim_end_matches("jobs"));
            let post = agent.post(url).config().timeout_global(None).timeout_connect(Some(QUESTION_TIMEOUT)).build();
            post.send(SendBody::from_reader(&mut line.as_bytes().chain(savepoint)))
        })
    }

    pub fn delete(&mut self, name: &str) -> Result<JobView> {
        self.retry(|agent, url| agent.delete(format!("{url}{}", path(name))).call())
    }

    /// Watches a job until `done` holds or `patience` runs out, and gives the last view. `None` if it was deleted.
    pub fn watch(
        &mut self,
        mut job: JobView,
        patience: Duration,
        done: fn(&JobView) -> bool,
    ) -> Result<Option<JobView>> {
        let (start, mut pause) = (Instant::now(), FIRST_POLL_PAUSE);
        while !done(&job) && start.elapsed() < patience {
            thread::sleep(pause);
            pause = LONGEST_POLL_PAUSE.min(pause * 3 / 2);
            job = match self.describe(&job.name) {
                Ok(now) if now.id == job.id => now,
                Err(error) if status_of(&error) != Some(StatusCode::NOT_FOUND) => return Err(error),
                _ => return Ok(None),
            };
        }
        Ok(Some(job))
    }

    fn ask<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        self.retry(|agent, url| {
            agent.get(format!("{url}{path}")).config().timeout_global(Some(QUESTION_TIMEOUT)).build().call()
        })
    }

    fn retry<T: DeserializeOwned>(
        &mut self,
        send: impl Fn(&Agent, &str) -> Result<Response<Body>, ureq::Error>,
    ) -> Result<T> {
        let start = Instant::now();
        loop {
            match self.once(&send) {
                Err(error) if may_pass(&error) => {
                    if start.elapsed() >= self.timeout {
                        return Err(error.context(format!("gave up after {:?}", self.timeout)));
                    }
                    self.node = None;
                    thread::sleep(RETRY_PAUSE);
                }
                outcome => return outcome,
            }
        }
    }

    fn once<T: DeserializeOwned>(
        &mut self,
        send: impl Fn(&Agent, &str) -> Result<Response<Body>, ureq::Error>,
    ) -> Result<T> {
        let mut body = self.exchange(send)?.into_body();
        body.with_config().limit(MAX_ANSWER_BYTES).read_json().context("cannot read the node's answer")
    }

    /// A response that is not a refusal.
    fn exchange(
        &mut self,
        send: impl Fn(&Agent, &str) -> Result<Response<Body>, ureq::Error>,
    ) -> Result<Response<Body>> {
        let (agent, url) = match &self.node {
            Some(node) => node,
            None => {
                // A request shows whether the broker that answered last is still there.
                self.client
                    .call(&skidway_protocol::messages::MetadataRequest::default().with_topics(Some(Vec::new())))?;
                &*self.node.insert(find_node(&mut self.client)?)
            }
        };
        let mut response = send(agent, url).with_context(|| {
            format!("cannot reach {url}, the HTTP address that the node advertises; its --http must work from here")
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let unreadable = || format!("cannot read the answer ({status}) of {url}");
        Err(anyhow!(Refused { status, ..response.body_mut().read_json().with_context(unreadable)? }))
    }
}

fn find_node(client: &mut Client) -> Result<(Agent, String)> {
    let (address, is_https) = client.http_address()?;
    let basic = client.access.basic(is_https || is_loopback(&address))?;
    let basic = basic.map(|basic| HeaderValue::from_str(&basic)).transpose()?;
    let authorize = move |mut request: Request<SendBody>, next: MiddlewareNext| {
        request.headers_mut().extend(basic.clone().map(|basic| (AUTHORIZATION, basic)));
        next.handle(request)
    };
    let config = Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
    let config = config.middleware(authorize).timeout_global(Some(REQUEST_TIMEOUT)).build();
    Ok(match is_https {
        true => (https::agent(config, client.access.tls()?), format!("https://{address}/api/v1/jobs")),
        false => (config.into(), format!("http://{address}/api/v1/jobs")),
    })
}

/// Whether the same request may succeed in a moment, or on another node.
fn may_pass(error: &anyhow::Error) -> bool {
    let is_tls = |error: &io::Error| error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>());
    match error.downcast_ref() {
        Some(ureq::Error::Io(cause)) => !is_tls(cause),
        _ => status_of(error).is_none_or(|status| status == StatusCode::SERVICE_UNAVAILABLE),
    }
}

fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<Refused>().map(|refused| refused.status)
}

fn path(name: &str) -> String {
    format!("/{}", percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC))
}
