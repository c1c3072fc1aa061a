//! AlterClientQuotas: set or remove the byte rates of users and client ids (KIP-546).

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::alter_client_quotas_request::{EntryData, OpData};
use skidway_protocol::messages::alter_client_quotas_response::{EntityData, EntryData as Answer};
use skidway_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};

use super::Call;
use super::wire::{ADMIN_TIMEOUT_MS, error_fields, repeated};
use crate::controller::{Command, Outcome, Refusal};
use crate::coordinator::wire::MAX_STRING_BYTES;
use crate::metadata::{Flow, Party, QuotaEntity};

pub(super) async fn handle(call: &Call, request: AlterClientQuotasRequest) -> AlterClientQuotasResponse {
    let twice = repeated(request.entries.iter().filter_map(|entry| entity(entry).ok()));
    let command = |entry: &EntryData| {
        let entity = entity(entry)?;
        if twice.contains(&entity) {
            return Err(format!("the request names {entity} twice"));
        }
        if let Some(key) = repeated(entry.ops.iter().map(|op| op.key.as_str())).first() {
            return Err(format!("the request names {key:?} twice"));
        }
        Ok(Command::AlterQuotas { entity, edits: entry.ops.iter().map(edit).collect::<Result<_, _>>()? })
    };
    let invalid = |cause| Refusal::new(ErrorCode::InvalidRequest, cause);
    let commands = request.entries.iter().map(|entry| command(entry).map_err(invalid));
    let results = match request.validate_only {
        true => commands.map(|command| command.map(|_| Outcome::Done)).collect(),
        false => call.submit(commands.collect(), ADMIN_TIMEOUT_MS).await,
    };
    let answers = request.entries.iter().zip(&results).map(|(entry, result)| answer(entry, result));
    AlterClientQuotasResponse::default().with_entries(answers.collect())
}

pub(super) fn answer<T>(entry: &EntryData, result: &Result<T, Refusal>) -> Answer {
    let parts = entry.entity.iter().map(|part| {
        EntityData::default().with_entity_type(part.entity_type.clone()).with_entity_name(part.entity_name.clone())
    });
    let (code, message) = error_fields(result);
    Answer::default().with_error_code(code).with_error_message(message).with_entity(parts.collect())
}

fn entity(entry: &EntryData) -> Result<QuotaEntity, String> {
    let mut entity = QuotaEntity::default();
    for part in &entry.entity {
        let kind = part.entity_type.as_str();
        let party = match kind {
            QuotaEntity::USER => &mut entity.user,
            QuotaEntity::CLIENT_ID => &mut entity.client_id,
            _ => return Err(format!("{kind:?} cannot have a quota here: only user and client-id can")),
        };
        *party = match part.entity_name.as_deref() {
            _ if *party != Party::Absent => return Err(format!("the entity has two parts of type {kind}")),
            Some(name) if name.is_empty() || name.len() > MAX_STRING_BYTES => {
                return Err(format!("the name of a {kind} must have 1 to {MAX_STRING_BYTES} bytes"));
            }
            Some(name) => Party::Named(name.to_owned()),
            None => Party::Default,
        };
    }
    if entry.entity.is_empty() { Err("the entity names no user and no client-id".into()) } else { Ok(entity) }
}

fn edit(OpData { key, value, remove, .. }: &OpData) -> Result<(Flow, Option<u64>), String> {
    let Some(flow) = Flow::ALL.into_iter().find(|flow| flow.key() == key.as_str()) else {
        return Err(format!(
            "{:?} is not a quota here: only {} are",
            key.as_str(),
            Flow::ALL.map(Flow::key).join(" and ")
        ));
    };
    let is_rate = (1.0..=i64::MAX as f64).contains(value) && value.fract() == 0.0;
    if !remove && !is_rate {
        return Err(format!("{} must be a whole number of bytes above 0, and {value} is not", flow.key()));
    }
    Ok((flow, (!remove).then_some(*value as u64)))
}
