//! The OpenAPI document. Its schemas are derived from the types that the routes take and give.
//!
//! A test holds this list to the routes that are served, and `docs/openapi.json` to this list.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::cluster::{ClusterView, HistoryView, TransactionList};
use super::error::Problem;
use super::groups::{GroupList, GroupView, Seek, Sought};
use super::job_insight::{EpochList, JobErrors, JobGraph};
use super::jobs::{JobList, RescaleOptions, StopOptions};
use super::lineage::Lineage;
use super::modules::Uploaded;
use super::records::{NewRecord, Produced, Selection};
use super::topics::{TopicCreation, TopicEdit, TopicList, TopicView};
use super::why;
use crate::job::{QueryLine, Validated};
use crate::records::{Page, RecordView, SearchEvent};
use crate::{Explanation, JobView, QueryRequest, Restoration, Resumption, Submission, Submitted, Update, Updated};

const BYTES: &str = "application/octet-stream";
const JSON: &str = "application/json";
pub(super) const JSON_LINES: &str = "application/x-ndjson";

#[derive(JsonSchema)]
#[schemars(inline, extend("format" = "binary"))]
struct Binary(#[expect(dead_code, reason = "only its schema is used")] String);

pub(super) struct Document {
    paths: Value,
    schemas: SchemaGenerator,
}

pub(super) struct Operation<'a> {
    fields: &'a mut Value,
    schemas: &'a mut SchemaGenerator,
}

pub(super) fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut api = Document { paths: json!({}), schemas: settings.into_generator() };
    describe_cluster(&mut api);
    describe_topics(&mut api);
    describe_groups(&mut api);
    describe_jobs(&mut api);
    api.add("get", "/openapi.json", "This document.").gives::<Value>(200);
    let about = "Any node answers for the whole cluster. Every error is a Problem. Times are epoch milliseconds.";
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Skidway", "version": "1", "description": about },
        "servers": [{ "url": "/api/v1" }],
        "security": [{}, { "basic": [] }],
        "paths": api.paths,
        "components": {
            "schemas": api.schemas.take_definitions(true),
            "securitySchemes": { "basic": { "type": "http", "scheme": "basic" } },
        },
    })
}

fn describe_cluster(api: &mut Document) {
    api.add("get", "/cluster", "Health, brokers, the quorum and reassignments.").gives::<ClusterView>(200);
    api.add("get", "/cluster/history", "Throughput, latency and lag over the last hour.").gives::<HistoryView>(200);
    api.add("get", "/transactions", "The open transactions.").gives::<TransactionList>(200);
    api.add("get", "/lineage", "What reads and writes each topic.").gives::<Lineage>(200);
}

fn describe_topics(api: &mut Document) {
    api.add("get", "/topics", "Every topic.").gives::<TopicList>(200);
    api.add("post", "/topics", "Creates a topic.").takes::<TopicCreation>().gives::<TopicView>(201);
    api.add("get", "/topics/{name}", "A topic's partitions, readers and settings.").gives::<TopicView>(200);
    api.add("patch", "/topics/{name}", "Changes settings, and adds partitions.")
        .takes::<TopicEdit>()
        .gives::<TopicView>(200);
    api.add("delete", "/topics/{name}", "Deletes a topic.").gives_nothing();
    api.add("get", "/topics/{name}/records", "A page of committed records.").query::<Selection>().gives::<Page>(200);
    api.add("post", "/topics/{name}/records", "Writes one record, with acks=all.")
        .takes::<NewRecord>()
        .gives::<Produced>(201);
    api.add("get", "/topics/{name}/records/{partition}/{offset}", "One whole record.").gives::<RecordView>(200);
    api.add("get", "/topics/{name}/search", "Searches committed records. Closing the connection cancels.")
        .query::<Selection>()
        .gives_as::<SearchEvent>(200, JSON_LINES);
}

fn describe_groups(api: &mut Document) {
    api.add("get", "/groups", "Every group, with its lag.").gives::<GroupList>(200);
    api.add("get", "/groups/{name}", "A group's members, offsets and lag.").gives::<GroupView>(200);
    api.add("delete", "/groups/{name}", "Deletes a group that has no members.").gives_nothing();
    api.add("post", "/groups/{name}/seek", "Moves the offsets of a group that has no members.")
        .takes::<Seek>()
        .gives::<Sought>(200);
}

fn describe_jobs(api: &mut Document) {
    api.add("get", "/jobs", "Every job.").gives::<JobList>(200);
    api.add("post", "/jobs", "Submits a job.").takes::<Submission>().gives::<Submitted>(201);
    api.add("post", "/validations", "Checks a job, apart from its name, and creates nothing.")
        .takes::<Submission>()
        .gives::<Validated>(200);
    api.add("get", "/jobs/{name}", "A job's state, counters and tasks.").gives::<JobView>(200);
    api.add("delete", "/jobs/{name}", "Stops a job, and deletes it with its state.").gives::<JobView>(202);
    api.add("post", "/jobs/{name}/stop", "Stops a job at a commit.").query::<StopOptions>().gives::<JobView>(202);
    api.add("post", "/jobs/{name}/resume", "Resumes a stopped or failed job.")
        .query::<Resumption>()
        .gives::<JobView>(202);
    api.add("post", "/jobs/{name}/rescale", "Changes a job's parallelism.")
        .query::<RescaleOptions>()
        .gives::<JobView>(202);
    api.add("post", "/jobs/{name}/update", "Swaps in edited SQL. A dry run answers 200.")
        .takes::<Update>()
        .gives::<Updated>(200)
        .gives::<Updated>(202);
    api.add("get", "/jobs/{name}/savepoint", "Streams a savepoint of the last commit.").gives_as::<Binary>(200, BYTES);
    api.add(
        "post",
        "/restores",
        "Submits a job from a savepoint. The body is a Submission on one line, then the file.",
    )
    .query::<Restoration>()
    .takes_as::<Binary>(BYTES)
    .gives::<Submitted>(201);
    api.add("post", "/modules", "Stores a WebAssembly module.").takes_as::<Binary>(BYTES).gives::<Uploaded>(201);
    api.add("post", "/queries", "Runs a SELECT for as long as its answer is read.")
        .takes::<QueryRequest>()
        .gives_as::<QueryLine>(200, JSON_LINES);
    api.add("get", "/jobs/{name}/why", "Why a job has no output.")
        .query::<why::Options>()
        .gives::<Explanation>(200)
        .gives_as::<String>(200, "text/plain");
    api.add("get", "/jobs/{name}/graph", "A running job's stages, and each task's meters.").gives::<JobGraph>(200);
    api.add("get", "/jobs/{name}/epochs", "A job's latest commits.").gives::<EpochList>(200);
    api.add("get", "/jobs/{name}/errors", "Why a job failed or restarted.").gives::<JobErrors>(200);
}

impl Document {
    pub fn add(&mut self, method: &str, path: &str, summary: &str) -> Operation<'_> {
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameters =
            names.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
        let fields = &mut self.paths[path][method];
        *fields = json!({ "summary": summary, "parameters": Vec::from_iter(parameters) });
        Operation { fields, schemas: &mut self.schemas }.respond::<Problem>("default", JSON, "An error.")
    }
}

impl Operation<'_> {
    /// Each field of `Q` is a parameter.
    pub fn query<Q: JsonSchema>(self) -> Self {
        let object = Q::json_schema(self.schemas).to_value();
        for (name, schema) in object["properties"].as_object().into_iter().flatten() {
            let required = object["required"].as_array().is_some_and(|names| names.iter().any(|each| each == name));
            let parameter = json!({ "name": name, "in": "query", "required": required, "schema": schema });
            self.fields["parameters"].as_array_mut().expect("it began as a list").push(parameter);
        }
        self
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        self.takes_as::<T>(JSON)
    }

    pub fn takes_as<T: JsonSchema>(self, media_type: &str) -> Self {
        let content = json!({ media_type: { "schema": self.schemas.subschema_for::<T>() } });
        self.fields["requestBody"] = json!({ "required": true, "content": content });
        self
    }

    pub fn gives<T: JsonSchema>(self, status: u16) -> Self {
        self.gives_as::<T>(status, JSON)
    }

    /// For JSON lines, `T` is one line.
    pub fn gives_as<T: JsonSchema>(self, status: u16, media_type: &str) -> Self {
        self.respond::<T>(&status.to_string(), media_type, "Success.")
    }

    fn gives_nothing(self) {
        self.fields["responses"]["204"] = json!({ "description": "Success." });
    }

    fn respond<T: JsonSchema>(self, status: &str, media_type: &str, description: &str) -> Self {
        let response = &mut self.fields["responses"][status];
        response["description"] = description.into();
        response["content"][media_type] = json!({ "schema": self.schemas.subschema_for::<T>() });
        self
    }
}
