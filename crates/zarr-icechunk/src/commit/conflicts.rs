//! What stops a commit from going on top of another writer's.

use std::collections::HashSet;

use icechunk::change_set::ChangeSet;
use icechunk::conflicts::detector::ConflictDetector;
use icechunk::conflicts::{Conflict, ConflictResolution, ConflictSolver};
use icechunk::session::{Session, SessionResult};
use icechunk_format::Path;
use icechunk_format::snapshot::NodeType;
use icechunk_format::transaction_log::TransactionLog;

/// All that Icechunk's detector finds, and also a node that would be left without a group above it. That happens when
/// one writer adds to a group that the other deletes.
pub(super) struct KeepsHierarchy;

#[async_trait::async_trait]
impl ConflictSolver for KeepsHierarchy {
    async fn solve(
        &self,
        their_change: &TransactionLog,
        theirs: &Session,
        our_changes: ChangeSet,
        ours: &Session,
    ) -> SessionResult<ConflictResolution> {
        let changes = match ConflictDetector.solve(their_change, theirs, our_changes, ours).await? {
            ConflictResolution::Patched(changes) => changes,
            unsolvable @ ConflictResolution::Unsolvable { .. } => return Ok(unsolvable),
        };
        let their_new: HashSet<_> = their_change.new_groups().chain(their_change.new_arrays()).collect();
        let mut groups: HashSet<_> = changes.new_groups().map(|(path, _)| path.clone()).collect();
        let mut added: Vec<_> = changes.new_nodes().map(|(path, _)| path.clone()).collect();
        for node in theirs.list_nodes(&Path::root()).await? {
            let node = node?;
            if their_new.contains(&node.id) {
                added.push(node.path.clone());
            }
            if node.node_type() == NodeType::Group && !changes.is_deleted(&node.path, &node.id) {
                groups.insert(node.path);
            }
        }
        // Icechunk allows a node that never had a group, so only a group that has gone counts.
        let mut were_groups: HashSet<_> = changes.deleted_groups().map(|(path, _)| path.clone()).collect();
        for node in ours.list_nodes(&Path::root()).await? {
            let node = node?;
            were_groups.extend((node.node_type() == NodeType::Group).then_some(node.path));
        }
        let mut parents = added.iter().filter_map(|path| path.ancestors().nth(1));
        Ok(match parents.find(|parent| were_groups.contains(parent) && !groups.contains(parent)) {
            Some(group) => ConflictResolution::Unsolvable {
                reason: vec![Conflict::NewNodeInInvalidGroup(group)],
                unmodified: changes,
            },
            None => ConflictResolution::Patched(changes),
        })
    }
}
