//! Brings Raft's configuration in line with the members and voters in the image, one safe step at a time.

use raft::prelude::{ConfChangeType, ConfState};

use crate::metadata::{Image, RaftId};

/// Removals come first: a voter that lost its disk will never answer again, and only weighs on the majority.
pub(super) fn next_step(
    image: &Image,
    conf: &ConfState,
    caught_up: impl Fn(u64) -> bool,
) -> Option<(ConfChangeType, u64)> {
    let is_member = |id: u64| image.members.get(&RaftId(id).node()).is_some_and(|member| member.raft_id.0 == id);
    let configured = || conf.voters.iter().chain(&conf.learners).copied();
    let leaving = configured().find(|&id| !is_member(id) && conf.voters != [id]);
    let arriving =
        || image.members.values().map(|member| member.raft_id.0).find(|&id| configured().all(|other| other != id));
    let should_vote = |&id: &u64| is_member(id) && image.voters.contains(&RaftId(id).node()) && caught_up(id);
    let promoted = || conf.learners.iter().copied().find(should_vote);

    leaving
        .map(|id| (ConfChangeType::RemoveNode, id))
        .or_else(|| Some((ConfChangeType::AddLearnerNode, arriving()?)))
        .or_else(|| Some((ConfChangeType::AddNode, promoted()?)))
}

#[cfg(test)]
mod tests {
    use skidway_protocol::NodeId;

    use super::*;
    use crate::metadata::Member;

    #[test]
    fn a_voter_that_lost_its_disk_is_removed_then_learns_then_votes() {
        let [one, two, old] = [1, 2, 3].map(|node| RaftId::of_founder(NodeId(node)).0);
        let new = RaftId::of_joiner(NodeId(3), u64::MAX).0;
        let member = |id| (RaftId(id).node(), Member { raft_id: RaftId(id), address: None });
        let image = Image {
            members: [one, two, new].map(member).into(),
            voters: [1, 2, 3].map(NodeId).into(),
            ..Image::default()
        };
        let step = |voters: &[u64], learners: &[u64], caught_up| {
            next_step(&image, &ConfState::from((voters.to_vec(), learners.to_vec())), |_| caught_up)
        };
        assert_eq!(step(&[one, two, old], &[], true), Some((ConfChangeType::RemoveNode, old)));
        assert_eq!(step(&[one, two], &[], true), Some((ConfChangeType::AddLearnerNode, new)));
        assert_eq!(step(&[one, two], &[new], false), None);
        assert_eq!(step(&[one, two], &[new], true), Some((ConfChangeType::AddNode, new)));
        assert_eq!(step(&[one, two, new], &[], true), None);
    }
}
