//! What each route needs its caller to be allowed. A route that is not listed here is served to nobody.

use skidway_protocol::acl::Operation::{self, Delete, Describe, Read, Write};

#[derive(Clone, Copy)]
pub(super) enum Needs {
    /// Not even a login.
    Nothing,
    /// The answer is the same for every user.
    Login,
    /// The handler checks what the body names, or lists only what the caller may see.
    ByHandler,
    Cluster(Operation),
    /// On the one that the path names, as are the next two.
    Topic(Operation),
    Group(Operation),
    Job(Operation),
    /// The right to run a job under some name. The handler checks the script's own needs.
    SomeJob,
    /// The right to read some topic. The handler checks the query's own needs.
    SomeTopic,
}

#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub needs: Needs,
    /// Logged with the path's name after a success. A handler that knows more, such as of a dry run, logs for itself.
    pub action: Option<&'static str>,
}

pub(super) fn rule(method: &str, route: &str) -> Option<Rule> {
    use Needs::*;
    let Some(route) = route.strip_prefix("/api/v1") else {
        let needs = match (method, route) {
            ("GET", "/health") => Nothing,
            ("GET", "/metrics" | "/metrics/cluster") => Cluster(Describe),
            ("GET", file) if file == "/" || file.starts_with("/assets/") => Login,
            _ => return None,
        };
        return Some(Rule { needs, action: None });
    };
    let (needs, action) = match (method, route) {
        ("GET", "/openapi.json") => (Login, None),
        ("GET", "/cluster" | "/cluster/history" | "/transactions" | "/lineage") => (Cluster(Describe), None),
        ("GET", "/topics" | "/groups" | "/jobs") | ("POST", "/topics") => (ByHandler, None),

        ("GET" | "PATCH", "/topics/{name}") => (Topic(Describe), None),
        ("DELETE", "/topics/{name}") => (Topic(Delete), Some("deleted topic")),
        ("GET", "/topics/{name}/records" | "/topics/{name}/search") => (Topic(Read), None),
        ("GET", "/topics/{name}/records/{partition}/{offset}") => (Topic(Read), None),
        ("POST", "/topics/{name}/records") => (Topic(Write), None),

        ("GET", "/groups/{name}") => (Group(Describe), None),
        ("DELETE", "/groups/{name}") => (Group(Delete), Some("deleted group")),
        ("POST", "/groups/{name}/seek") => (Group(Read), None),

        ("POST", "/jobs" | "/validations" | "/restores" | "/modules") => (SomeJob, None),
        ("POST", "/queries") => (SomeTopic, None),
        ("GET", "/jobs/{name}" | "/jobs/{name}/why" | "/jobs/{name}/graph") => (Job(Describe), None),
        ("GET", "/jobs/{name}/epochs" | "/jobs/{name}/errors") => (Job(Describe), None),
        ("GET", "/jobs/{name}/savepoint") => (Job(Read), Some("began a savepoint of job")),
        ("POST", "/jobs/{name}/stop") => (Job(Read), Some("stopped job")),
        ("POST", "/jobs/{name}/resume") => (Job(Read), Some("resumed job")),
        ("POST", "/jobs/{name}/rescale") => (Job(Read), Some("rescaled job")),
        ("POST", "/jobs/{name}/update") => (Job(Read), None),
        ("DELETE", "/jobs/{name}") => (Job(Delete), Some("deleted job")),
        _ => return None,
    };
    Some(Rule { needs, action })
}
