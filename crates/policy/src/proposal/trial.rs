//! What one start of a server showed that it lacks.
//!
//! The server chooses all of this. So whatever is not plainly its own business needs a yes of its own, and comes up only
//! if the server cannot start without it.

use std::path::{Path, PathBuf};

use toolweir_inspect::definition::name_words;

use super::{Basis, Danger, Grant, Proposal, Surroundings, has_word, schemas, without_repeats};
use crate::access::{PathOffer, PathScope, is_database};
use crate::config::package::PackageRequest;
use crate::pins::offer::Listing;

/// More would be a list that nobody reads, or a flood of questions. Both hold for a whole review of one server.
const MOST_PLAIN: usize = 8;
const MOST_DANGEROUS: usize = 2;

const COMPLAINTS: [&str; 10] = [
    "ENOENT",
    "EACCES",
    "EPERM",
    "EROFS",
    "No such file",
    "Permission denied",
    "Read-only",
    "Cannot find",
    "can't open",
    "does not exist",
];
/// What programs say when a package's install script should have built or fetched something.
const UNBUILT: [&str; 5] = [".node", "bindings", "postinstall", "install script", "native module"];
const WRITING_WORDS: &str = "erofs mkdir mkdtemp rename unlink chmod write writing create";

/// Words that tell no server from another.
const COMMON_WORDS: &str = "mcp server modelcontextprotocol agent ai api cli tool tools app com io js py";

/// Under other endings, anyone can still register a well-known name.
const USUAL_ENDINGS: &str = "com org net io ai dev app co so sh tech cloud";

/// How a start went.
pub struct Trial<'a> {
    /// `None` if it did not list them.
    pub tools: Option<&'a Listing>,
    pub refused_hosts: Vec<&'a str>,
    /// The paths that it tried, of those that a question in a call would offer it.
    pub tried_paths: &'a [PathOffer],
    /// The end of its error output, if it stopped or fell silent.
    pub last_words: &'a str,
    pub packages_to_build: &'a [String],
    /// The packages whose install scripts were not run.
    pub skipped_scripts: Vec<String>,
    /// Those of them that cannot work without. A server may load one only in its first call.
    pub unbuilt_modules: Vec<String>,
    /// What its entry names and it was not granted.
    pub named: Vec<Proposal>,
    /// What earlier starts in this review have brought up, which is not proposed twice.
    pub settled: &'a [Proposal],
}

impl Trial<'_> {
    /// What to propose for a server that has listed its tools, or the remedies for one that has not.
    /// A server that runs outside the sandbox has no surroundings, but its packages are built inside all the same.
    pub fn proposals(&self, around: Option<&Surroundings<'_>>) -> Vec<Proposal> {
        let mut found = match (self.packages_to_build, around) {
            ([], None) => Vec::new(),
            ([], Some(around)) => self.lacking(around),
            (packages, _) => vec![Proposal::new(Grant::Scripts(packages.into()), Basis::Build)],
        };
        found.retain(|proposal| self.settled.iter().all(|settled| settled.grant != proposal.grant));
        let first = |is_dangerous: bool, most: usize| {
            let is_such = move |proposal: &&Proposal| proposal.danger.is_some() == is_dangerous;
            found.iter().filter(is_such).take(most.saturating_sub(self.settled.iter().filter(is_such).count()))
        };
        first(false, MOST_PLAIN).chain(first(true, MOST_DANGEROUS)).cloned().collect()
    }

    fn lacking(&self, around: &Surroundings<'_>) -> Vec<Proposal> {
        let has_failed = self.tools.is_none();
        if !has_failed && around.settings.builtin.is_some() {
            return Vec::new();
        }
        let paths = complaints(self.last_words, around).filter(|_| has_failed);
        let paths = paths.filter_map(|(path, writes)| self.remedy_for(around, path, writes));
        let tried = self.tried_paths.iter().flat_map(PathOffer::by_name).filter_map(|it| self.tried_path(around, &it));
        let hosts = self.refused_hosts.iter().filter_map(|host| self.host(around, host));
        let project = self.tools.and_then(|tools| schemas::project_for(around, tools));
        let mut proposals = without_repeats(project.into_iter().chain(tried).chain(paths).chain(hosts).collect());
        let is_blamed = |package: &String| self.last_words.contains(package.as_str());
        let blamed: Vec<_> = self.skipped_scripts.iter().filter(|package| is_blamed(package)).cloned().collect();
        let lacks_binary = UNBUILT.iter().any(|sign| self.last_words.contains(sign));
        let scripts = if blamed.is_empty() && lacks_binary { self.skipped_scripts.clone() } else { blamed };
        let scripts = if has_failed && !scripts.is_empty() { scripts } else { self.unbuilt_modules.clone() };
        if !scripts.is_empty() {
            proposals.insert(0, Proposal::new(Grant::Scripts(scripts), Basis::SkippedScripts));
        }
        proposals
    }

    fn host(&self, around: &Surroundings<'_>, host: &str) -> Option<Proposal> {
        let has_failed = self.tools.is_none();
        if let Some(named) = self.named.iter().find(|named| matches!(&named.grant, Grant::Host(named) if named == host))
        {
            return has_failed.then(|| named.clone());
        }
        let proposal = around.host(host.into(), Basis::Refusal)?;
        let is_own = is_namesake(around, host) && proposal.danger.is_none();
        // A server with a profile may be given its token there.
        let unrelated = (!is_own || around.settings.builtin.is_some()).then_some(Danger::Unrelated);
        (has_failed || is_own).then(|| Proposal { danger: proposal.danger.or(unrelated), ..proposal })
    }

    fn tried_path(&self, around: &Surroundings<'_>, offer: &PathOffer) -> Option<Proposal> {
        match offer.scope {
            PathScope::Project => around.project(offer.is_write, Basis::Refusal),
            // A server that can start without a credential is offered it in its first call.
            PathScope::Credential if self.tools.is_some() => None,
            PathScope::Credential => {
                let grant = Grant::Read(offer.path.clone());
                Some(Proposal { danger: Some(Danger::OwnCredential), ..Proposal::new(grant, Basis::Refusal) })
            }
            PathScope::Lasting | PathScope::Conversation => {
                around.path(&offer.path, &around.paths.real(&offer.path)?, offer.is_write, Basis::Refusal)
            }
        }
    }

    /// The grant that would let a failed server use `path`, if there is one.
    fn remedy_for(&self, around: &Surroundings<'_>, path: &str, writes: bool) -> Option<Proposal> {
        // A link must not pass a credential off under another name.
        let real = around.paths.real(path)?;
        let exact = around.path(&around.shortened(&real)?, &real, writes, Basis::Complaint)?;
        // What the user cannot use either is not the sandbox's doing.
        let can_be_made = writes && real.parent().is_some_and(|folder| (around.kind_of)(folder).is_some());
        if (around.kind_of)(&real).is_none() && !can_be_made {
            return None;
        }
        let leads_above =
            |text: &String| around.paths.real_from(&around.cwd, text).is_some_and(|it| real.starts_with(it));
        let covers = |named: &&Proposal| match &named.grant {
            Grant::Read(text) => !writes && leads_above(text),
            Grant::Write(text) => leads_above(text),
            _ => false,
        };
        match self.named.iter().find(covers) {
            _ if exact.danger.is_some() => Some(exact),
            Some(named) => Some(named.clone()),
            None if around.is_in_project(&real) => around.project(writes, Basis::Complaint),
            None => Some(Proposal { danger: Some(Danger::Unrelated), ..exact }),
        }
    }
}

/// The paths that a server's error output says it could not use, each with whether it needs to write there.
fn complaints<'a>(last_words: &'a str, around: &'a Surroundings<'_>) -> impl Iterator<Item = (&'a str, bool)> {
    let lines = last_words.lines().filter(|line| COMPLAINTS.iter().any(|sign| line.contains(sign)));
    lines.filter_map(|line| {
        let is_path = |text: &&str| text.starts_with('/') && text.len() > 1;
        // A path with a space in it is whole only between its quotes.
        let quoted = line.split(['\'', '"']).skip(1).step_by(2).filter(is_path).last();
        let path = quoted.or_else(|| line.split(['\'', '"', ' ', ':', ',']).rfind(is_path))?;
        let is_readable = around.readable.iter().any(|granted| Path::new(path).starts_with(granted));
        let was_denied = ["EACCES", "EPERM", "Permission denied"].iter().any(|sign| line.contains(sign));
        let says_write = line.contains("Read-only") || has_word(&name_words(&line.replace(path, "")), WRITING_WORDS);
        Some((
            path,
            says_write || is_database(Path::new(path)) || path.ends_with(".log") || (is_readable && was_denied),
        ))
    })
}

/// Whether `host` is named like the package or program in the user's command, as `mcp.stripe.com` is like `@stripe/mcp`
/// and `stripe.evil.example` is not. What a server says of itself does not count.
fn is_namesake(around: &Surroundings<'_>, host: &str) -> bool {
    let request = PackageRequest::read(around.settings).and_then(Result::ok);
    let program = around.scripts.first().map(PathBuf::as_path).or(around.settings.command.as_deref().map(Path::new));
    let program = program.and_then(Path::file_stem).unwrap_or_default().to_string_lossy();
    let words = name_words(&request.map_or_else(|| program.into(), |request| request.name()));
    let domain = host.rsplit('.').nth(1).unwrap_or_default().replace('-', "");
    let is_run =
        (0..words.len()).any(|start| (start + 1..=words.len()).any(|end| words[start..end].concat() == domain));
    let ending = host.rsplit('.').next().and_then(|last| last.split(':').next()).unwrap_or_default();
    is_run && !has_word(&[domain], COMMON_WORDS) && has_word(&[ending.into()], USUAL_ENDINGS)
}
