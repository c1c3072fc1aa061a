//! DescribeClientQuotas: the quotas of the entities that a filter selects (KIP-546).

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::describe_client_quotas_request::ComponentData;
use skidway_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use skidway_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::Call;
use super::wire::{ADMIN_TIMEOUT_MS, error_fields, repeated, text};
use crate::controller::Refusal;
use crate::metadata::QuotaEntity;

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;
/// Kafka's tools ask about it along with the others. Nothing here has such a quota.
const IP: &str = "ip";

pub(super) async fn handle(call: &Call, request: DescribeClientQuotasRequest) -> DescribeClientQuotasResponse {
    let entries = describe(call, &request).await;
    let (code, message) = error_fields(&entries);
    DescribeClientQuotasResponse::default().with_error_code(code).with_error_message(message).with_entries(entries.ok())
}

async fn describe(call: &Call, request: &DescribeClientQuotasRequest) -> Result<Vec<EntryData>, Refusal> {
    check(&request.components)?;
    let is_selected = |entity: &QuotaEntity| {
        let has = |wanted: &ComponentData| {
            let mut of_type = entity.parts().filter(|(kind, _)| *kind == wanted.entity_type.as_str());
            of_type.any(|(_, name)| wanted.match_type == ANY || name == wanted._match.as_deref())
        };
        request.components.iter().all(has) && (!request.strict || entity.parts().count() == request.components.len())
    };
    let image = call.broker.current_image(ADMIN_TIMEOUT_MS).await?;
    let entries = image.quotas.iter().filter(|(entity, _)| is_selected(entity)).map(|(entity, rates)| {
        let parts = (entity.parts())
            .map(|(kind, name)| EntityData::default().with_entity_type(text(kind)).with_entity_name(name.map(text)));
        let values =
            rates.iter().map(|(flow, rate)| ValueData::default().with_key(text(flow.key())).with_value(*rate as f64));
        EntryData::default().with_entity(parts.collect()).with_values(values.collect())
    });
    Ok(entries.collect())
}

fn check(components: &[ComponentData]) -> Result<(), Refusal> {
    let invalid = |message: &str| Err(Refusal::new(ErrorCode::InvalidRequest, message));
    if !repeated(components.iter().map(|component| component.entity_type.as_str())).is_empty() {
        return invalid("the filter names an entity type twice");
    }
    for ComponentData { entity_type, match_type, _match: name, .. } in components {
        if ![QuotaEntity::USER, QuotaEntity::CLIENT_ID, IP].contains(&entity_type.as_str()) {
            return Err(Refusal::new(ErrorCode::UnsupportedVersion, "the entity types are user, client-id and ip"));
        }
        if !matches!((*match_type, name), (EXACT, Some(_)) | (DEFAULT | ANY, None)) {
            return invalid("a filter matches an exact name, which it gives, or else the default or any name");
        }
    }
    Ok(())
}
