//! DescribeConfigs and IncrementalAlterConfigs.

use anyhow::Result;
use kafka_protocol::protocol::Request;
use serde::Serialize;
use skidway_protocol::messages::describe_configs_request::DescribeConfigsResource;
use skidway_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use skidway_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};
use skidway_protocol::{ErrorCode, StrBytes};

use super::{Client, check_with, code_of, sole, text};

#[derive(Clone, Copy)]
pub enum Resource<'a> {
    Topic(&'a str),
    Broker(i32),
    /// The live defaults of every broker.
    Cluster,
}

impl Resource<'_> {
    fn on_wire(self) -> (i8, StrBytes) {
        match self {
            Self::Topic(name) => (2, text(name)),
            Self::Broker(id) => (4, id.to_string().into()),
            Self::Cluster => (4, StrBytes::new()),
        }
    }

    /// The source of the settings that were made on this very resource.
    pub fn source(self) -> &'static str {
        match self {
            Self::Topic(_) => "topic",
            Self::Broker(_) => "broker",
            Self::Cluster => "cluster",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ConfigEntry {
    pub name: String,
    pub value: Option<String>,
    /// `topic`, `broker`, `cluster`, `startup` or `default`.
    pub source: &'static str,
}

/// A value of `None` returns the setting to its default.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub name: String,
    pub value: Option<String>,
}

impl Client {
    /// Every setting in force, by name.
    pub fn configs(&mut self, resource: Resource) -> Result<Vec<ConfigEntry>> {
        self.retry(|client| client.configs_at(None, resource))
    }

    /// For a command that can do without them: none, if the ACLs hide them.
    pub fn visible_configs(&mut self, resource: Resource) -> Result<Vec<ConfigEntry>> {
        self.configs(resource).or_else(|error| match code_of(&error) {
            Some(ErrorCode::TopicAuthorizationFailed | ErrorCode::ClusterAuthorizationFailed) => Ok(Vec::new()),
            _ => Err(error),
        })
    }

    /// `None` also if the ACLs hide it.
    pub fn config(&mut self, resource: Resource, name: &str) -> Result<Option<String>> {
        Ok(self.visible_configs(resource)?.into_iter().find(|entry| entry.name == name).and_then(|entry| entry.value))
    }

    fn configs_at(&mut self, broker: Option<i32>, resource: Resource) -> Result<Vec<ConfigEntry>> {
        let (kind, name) = resource.on_wire();
        let wanted = DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(name);
        let request = DescribeConfigsRequest::default().with_resources(vec![wanted.with_configuration_keys(None)]);
        let result = sole(self.call_about(resource, broker, &request)?.results)?;
        check_with(result.error_code, &result.error_message)?;
        let entries = result.configs.into_iter().map(|entry| ConfigEntry {
            name: entry.name.to_string(),
            value: entry.value.map(|value| value.to_string()),
            source: match entry.config_source {
                1 => "topic",
                2 => "broker",
                3 => "cluster",
                4 => "startup",
                _ => "default",
            },
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// Has the broker say whether it would take the changes, and makes none.
    pub fn check_configs(&mut self, resource: Resource, changes: &[Change]) -> Result<()> {
        self.send_changes(resource, changes, true)
    }

    fn send_changes(&mut self, resource: Resource, changes: &[Change], validate_only: bool) -> Result<()> {
        let operation = |Change { name, value }: &Change| {
            let config = AlterableConfig::default().with_name(text(name)).with_value(value.as_deref().map(text));
            config.with_config_operation(value.is_none().into())
        };
        let (kind, name) = resource.on_wire();
        let altered = AlterConfigsResource::default().with_resource_type(kind).with_resource_name(name);
        let altered = altered.with_configs(changes.iter().map(operation).collect());
        let request =
            IncrementalAlterConfigsRequest::default().with_resources(vec![altered]).with_validate_only(validate_only);
        self.retry(|client| {
            let result = sole(client.call_about(resource, None, &request)?.responses)?;
            check_with(result.error_code, &result.error_message)
        })
    }

    /// Makes all of the changes or none.
    pub fn alter_configs(&mut self, resource: Resource, changes: &[Change]) -> Result<()> {
        self.send_changes(resource, changes, false)?;
        self.settle(|client, broker| {
            let entries = client.configs_at(Some(broker), resource)?;
            let own = |name: &str| entries.iter().find(|entry| entry.name == name && entry.source == resource.source());
            Ok(changes.iter().all(|change| match (own(&change.name), &change.value) {
                (Some(entry), Some(value)) => entry.value.as_deref().is_none_or(|shown| same_value(shown, value)),
                (own, value) => own.is_none() && value.is_none(),
            }))
        });
        Ok(())
    }

    /// Only a broker itself can answer for its own settings.
    fn call_about<R: Request>(&mut self, resource: Resource, broker: Option<i32>, request: &R) -> Result<R::Response> {
        match (resource, broker) {
            (Resource::Broker(broker), _) | (_, Some(broker)) => self.call_broker(broker, request),
            _ => self.call(request),
        }
    }
}

/// A broker shows a value in its own spelling: `compact,delete` for `delete, compact`, `1.0` for `1`.
fn same_value(shown: &str, written: &str) -> bool {
    let items = |text: &str| {
        let item = |item: &str| item.trim().to_ascii_lowercase().trim_end_matches(".0").to_owned();
        text.split(',').map(item).collect::<std::collections::BTreeSet<_>>()
    };
    items(shown) == items(written)
}
