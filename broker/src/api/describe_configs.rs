//! DescribeConfigs: the settings of a topic or of this broker, each with where its value comes from.
//!
//! v1 added sources and synonyms, and v3 types and documentation.

use std::collections::BTreeSet;

use skidway_config::{Kind, NodeSettings, Setting, TopicSettings};
use skidway_protocol::messages::describe_configs_request::DescribeConfigsResource;
use skidway_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use skidway_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use skidway_protocol::{ErrorCode, NodeId};

use super::Call;
use super::wire::{error_fields, text};
use crate::Broker;
use crate::controller::{ConfigTarget, Refusal, check_topic_name};
use crate::metadata::{Configs, Image};

pub(super) const TOPIC: i8 = 2;
const BROKER: i8 = 4;

/// In falling order of precedence, with Kafka's numbers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Topic = 1,
    ThisNode = 2,
    AllNodes = 3,
    Startup = 4,
    Default = 5,
}

pub(crate) struct Described {
    pub setting: Setting,
    /// Every place that gives it a value, the one in force first.
    synonyms: Vec<(&'static str, Option<String>, Source)>,
}

impl Described {
    fn value(&self) -> Option<String> {
        match self.synonyms.first() {
            Some((_, Some(given), _)) if self.setting.live => as_shown(&self.setting, given),
            _ => self.setting.value.clone(),
        }
    }

    pub(super) fn source(&self) -> Source {
        self.synonyms.first().map_or(Source::Default, |(_, _, source)| *source)
    }
}

/// A list keeps the order in which it was given, or tools that compare it with their own would see a change.
fn as_shown(setting: &Setting, given: &str) -> Option<String> {
    match setting.kind {
        Kind::List => Some(given.split(',').map(str::trim).collect::<Vec<_>>().join(",")),
        _ => setting.value.clone(),
    }
}

pub(super) async fn handle(call: &Call, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let entry = |described: Described| {
        let is_secret = described.setting.kind == Kind::Password;
        let synonym = |(name, value, source): &(&str, Option<String>, Source)| {
            DescribeConfigsSynonym::default()
                .with_name(text(name))
                .with_value(value.as_deref().filter(|_| !is_secret).map(text))
                .with_source(*source as i8)
        };
        DescribeConfigsResourceResult::default()
            .with_name(text(described.setting.name))
            .with_value(described.value().as_deref().map(text))
            .with_read_only(!described.setting.live)
            .with_is_sensitive(is_secret)
            .with_config_source(described.source() as i8)
            .with_synonyms(described.synonyms.iter().filter(|_| request.include_synonyms).map(synonym).collect())
            .with_config_type(described.setting.kind as i8)
            .with_documentation(request.include_documentation.then(|| text(described.setting.help)))
    };
    let answer = |resource: &DescribeConfigsResource| {
        let described =
            target(resource.resource_type, &resource.resource_name).and_then(|target| describe(&call.broker, target));
        let (code, message) = error_fields(&described);
        let keys = resource.configuration_keys.as_ref().filter(|keys| !keys.is_empty());
        let is_wanted =
            |described: &Described| keys.is_none_or(|keys| keys.iter().any(|key| **key == *described.setting.name));
        DescribeConfigsResult::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_error_code(code)
            .with_error_message(message)
            .with_configs(described.into_iter().flatten().filter(is_wanted).map(entry).collect())
    };
    // Each is answered once, or repeats could multiply the reply. A broker's id has many spellings.
    let mut seen = BTreeSet::new();
    let resources =
        request.resources.iter().filter(|DescribeConfigsResource { resource_type, resource_name, .. }| {
            let id = resource_name.parse::<i32>().ok().filter(|_| *resource_type == BROKER);
            seen.insert((*resource_type, id.ok_or(resource_name)))
        });
    DescribeConfigsResponse::default().with_results(resources.map(answer).collect())
}

pub(super) fn target(resource_type: i8, name: &str) -> Result<ConfigTarget, Refusal> {
    let invalid = |message| Refusal::new(ErrorCode::InvalidRequest, message);
    match resource_type {
        TOPIC => Ok(ConfigTarget::Topic(name.to_owned())),
        BROKER if name.is_empty() => Ok(ConfigTarget::Node(None)),
        BROKER => name
            .parse()
            .map(|id| ConfigTarget::Node(Some(NodeId(id))))
            .map_err(|_| invalid(format!("{name:?} is not a broker's id"))),
        _ => Err(invalid(format!("resource type {resource_type} has no settings here: only topics and brokers do"))),
    }
}

fn describe(broker: &Broker, target: ConfigTarget) -> Result<Vec<Described>, Refusal> {
    let image = broker.image();
    match target {
        ConfigTarget::Topic(name) => {
            check_topic_name(&name)?;
            let missing = || Refusal::new(ErrorCode::UnknownTopicOrPartition, format!("there is no topic {name:?}"));
            let topic = image.topic(&name).ok_or_else(missing)?;
            Ok(of_topic(broker, &topic.configs, topic.partitions[0].settled_replicas().len()))
        }
        ConfigTarget::Node(Some(node)) if node != broker.node => Err(Refusal::new(
            ErrorCode::InvalidRequest,
            format!("ask broker {node} for its settings: this is broker {}", broker.node),
        )),
        ConfigTarget::Node(Some(_)) => {
            let describe = |setting: Setting| Described {
                synonyms: node_synonyms(broker, &image, &[setting.name], &setting),
                setting,
            };
            Ok(broker.settings().list().into_iter().map(describe).collect())
        }
        ConfigTarget::Node(None) => {
            let for_all = |setting: Setting| {
                let value = image.node_configs.get(&None)?.get(setting.name).cloned();
                let synonyms = vec![(setting.name, Some(value.clone()?), Source::AllNodes)];
                Some(Described { setting: Setting { value, ..setting }, synonyms })
            };
            Ok(broker.settings().list().into_iter().filter_map(for_all).collect())
        }
    }
}

pub(crate) fn of_topic(broker: &Broker, overrides: &Configs, replication_factor: usize) -> Vec<Described> {
    let image = broker.image();
    let mut settings = TopicSettings::resolve(&broker.settings(), overrides).unwrap_or_default();
    // Tools expect a number, and the default depends on the topic.
    settings
        .min_insync_replicas
        .get_or_insert(TopicSettings::default().min_insync_replicas_for(replication_factor) as i32);
    let describe = |setting: Setting| {
        let own = overrides.get(setting.name).map(|value| (setting.name, as_shown(&setting, value), Source::Topic));
        let inherited = node_synonyms(broker, &image, &NodeSettings::names_behind(setting.name), &setting);
        Described { synonyms: own.into_iter().chain(inherited).collect(), setting: Setting { live: true, ..setting } }
    };
    settings.list(overrides).into_iter().map(describe).collect()
}

fn node_synonyms(
    broker: &Broker,
    image: &Image,
    names: &[&'static str],
    setting: &Setting,
) -> Vec<(&'static str, Option<String>, Source)> {
    let mut synonyms = Vec::new();
    for &name in names {
        let changed = |node| image.node_configs.get(&node)?.get(name);
        let places = [
            (changed(Some(broker.node)), Source::ThisNode),
            (changed(None), Source::AllNodes),
            (broker.fixed_settings.given.get(name), Source::Startup),
        ];
        synonyms.extend(places.into_iter().filter_map(|(value, source)| Some((name, Some(value?.clone()), source))));
    }
    synonyms.extend(
        names.first().zip(setting.default.clone()).map(|(&name, default)| (name, Some(default), Source::Default)),
    );
    synonyms
}
