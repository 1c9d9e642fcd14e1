//! Whether a server's tools take paths on this machine, and so need the project folder.
//!
//! Many services have paths of their own: in a repository, a bucket or a document. A server that can reach one gets the
//! project only if its words say that a path is local.

use toolweir_inspect::definition::name_words;
use toolweir_wire::Json;

use super::{Basis, FileKind, Proposal, Surroundings, has_word};
use crate::class::{Exposure, Hint, Reach};
use crate::pins::offer::Listing;

const FOLDER_WORDS: &str = "dir dirs directory directories cwd workdir";
const PATH_WORDS: &str = "path paths file files filename filepath folder";

/// `projectRoot` and `repo_path` are on this machine, whatever else is said of them.
const LOCAL_OWNERS: &str = "project workspace repo local working";
const LOCAL_WORDS: &str = "absolute local disk filesystem workspace cwd";
const REMOTE_WORDS: &str = "vault bucket remote container pod url jsonpath";
const SAVING_WORDS: &str = "save saved saves output download downloaded export write written";

/// The project folder, if a tool takes a local path and the server has no folder of the user's yet.
pub(super) fn project_for(around: &Surroundings<'_>, tools: &Listing) -> Option<Proposal> {
    let settings = around.settings;
    let mut granted = around.readable.iter().chain(&around.writable);
    if settings.builtin.is_some() || granted.any(|path| (around.kind_of)(path) == Some(FileKind::Folder)) {
        return None;
    }
    let has_key =
        !settings.secrets.is_empty() || settings.env.keys().any(|name| toolweir_inspect::secrets::is_secret_name(name));
    let has_service = has_key || Exposure::of(settings).reach != Reach::None;
    let mut uses = Vec::new();
    for (name, offered) in &tools.0 {
        let (definition, mut arguments) = (offered.definition.json(), Vec::new());
        collect_arguments(definition.get("inputSchema"), &mut arguments);
        let may_write = !matches!(Hint::of(name, definition), Hint::ReadByAnnotation | Hint::ReadByName);
        for argument in arguments.iter().filter(|argument| argument.is_local_path(has_service)) {
            // A write to a service, such as an upload, only reads the file.
            let saves = [&name_words(name), &argument.name, &argument.description]
                .iter()
                .any(|words| has_word(words, SAVING_WORDS));
            uses.push((name, may_write && (saves || !has_service || argument.is_project())));
        }
    }
    let (tool, writes) = uses.iter().find(|(_, writes)| *writes).or(uses.first())?;
    around.project(*writes, Basis::Tool((*tool).clone()))
}

/// A property of a schema, in words.
struct Argument {
    name: Vec<String>,
    description: Vec<String>,
}

impl Argument {
    fn ends_in(&self, known: &str) -> bool {
        has_word(&self.name[self.name.len().saturating_sub(1)..], known)
    }

    fn is_project(&self) -> bool {
        has_word(&self.name, LOCAL_OWNERS) && [FOLDER_WORDS, "root path folder"].iter().any(|words| self.ends_in(words))
    }

    fn is_local_path(&self, has_service: bool) -> bool {
        let says = |known| has_word(&self.name, known) || has_word(&self.description, known);
        let is_path = self.is_project() || self.ends_in(FOLDER_WORDS) || self.ends_in(PATH_WORDS);
        // GitLab's `project_path` is a name at the service.
        is_path
            && !says(REMOTE_WORDS)
            && (says(LOCAL_WORDS) || !has_service || self.is_project() && !self.ends_in("path"))
    }
}

/// The properties at any depth. The parser bounds that depth.
fn collect_arguments(schema: Json<'_>, found: &mut Vec<Argument>) {
    let words = |text: Json<'_>| name_words(&text.as_str().unwrap_or_default());
    for (name, property) in schema.get("properties").members() {
        if !["boolean", "integer", "number"].iter().any(|kind| property.get("type").is(kind)) {
            found.push(Argument { name: words(name), description: words(property.get("description")) });
        }
    }
    for inner in schema.members().map(|(_, value)| value).chain(schema.items()) {
        collect_arguments(inner, found);
    }
}
