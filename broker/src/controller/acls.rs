//! Adding and removing ACLs. Neither records anything the second time.

use skidway_protocol::ErrorCode;
use skidway_protocol::acl::Acl;

use super::{Draft, Refusal};
use crate::metadata::Record;

impl Draft<'_> {
    pub(super) fn create_acl(&mut self, acl: Acl) -> Result<(), Refusal> {
        acl.check().map_err(|cause| Refusal::new(ErrorCode::InvalidRequest, cause))?;
        if self.image.acls.contains(&acl) {
            return Ok(());
        }
        let limit = self.settings.cluster_max_acls;
        if self.image.acls.count() >= limit as usize {
            let message = format!("the cluster has {limit} ACLs, and cluster.max.acls allows no more");
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        self.record(Record::Acl(acl));
        Ok(())
    }

    pub(super) fn delete_acls(&mut self, acls: Vec<Acl>) {
        for acl in acls {
            if self.image.acls.contains(&acl) {
                self.record(Record::AclRemoved(acl));
            }
        }
    }
}
