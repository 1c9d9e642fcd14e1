//! Writes the paths and hosts that the user agrees to into the config.

use toml_edit::{Array, value};
use toolweir_policy::proposal::Grant;
use toolweir_policy::servers::catalog::Server;
use toolweir_store::edits::{extend_list, table_at};
use toolweir_store::{EditError, Places};

use crate::AdminError;

/// Lets models read these sites without a question, whatever they have read before.
pub fn allow_sites(places: &Places, hosts: &[String]) -> Result<(), AdminError> {
    Ok(extend_list(places, &["context"], "hosts", &[], hosts)?)
}

/// Writes the grants into the config only, all or none. The review that is under way approves them.
pub(crate) fn add_to_config(places: &Places, server: &Server, taken: &[Grant]) -> Result<(), AdminError> {
    let mut lists: Vec<_> = taken.iter().map(|it| (it.key(), it.entries().to_vec())).collect();
    // A profile fills in only what the config leaves unsaid, so what it gave must now be said there.
    let given = &server.settings.sandbox;
    let has = |keys: &[&str]| server.settings.builtin.is_some() && lists.iter().any(|(key, _)| keys.contains(key));
    let (has_paths, has_hosts) = (has(&["sandbox.read", "sandbox.write"]), has(&["sandbox.net"]));
    let kept = [
        (has_paths, "sandbox.read", &given.read[..]),
        (has_paths, "sandbox.write", &given.write),
        (has_hosts, "sandbox.net", given.hosts()),
    ];
    let kept = kept.into_iter().filter(|(is_kept, _, list)| *is_kept && !list.is_empty());
    lists.splice(..0, kept.map(|(_, key, list)| (key, list.to_vec())));
    Ok(places.change_config(|config| {
        for (dotted, entries) in &lists {
            let mut table: Vec<_> = ["servers", &server.name].into_iter().chain(dotted.split('.')).collect();
            let key = table.pop().unwrap_or_default();
            let list = table_at(config, &table)?.entry(key).or_insert(value(Array::new()));
            let list = list.as_array_mut().ok_or_else(|| EditError::NotAList(key.into()))?;
            for entry in entries {
                if !list.iter().any(|known| known.as_str() == Some(entry)) {
                    list.push(entry);
                }
            }
        }
        Ok(())
    })?)
}
