//! What the user and the model are told about a secret that a call would expose or lose.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use toolweir_inspect::secrets::Scanner;

use super::files::SecretRisks;
use super::risk::{Harm, Risk, Unsearched};
use super::swap::Flaw;
use super::withheld::{EditObstacle, SearchGap};
use crate::prose::list;
use crate::{Refusal, RefusalCode};

/// How many secrets or files one question names. It counts the rest.
const MOST_NAMED: usize = 12;

/// A server, and a file on it if one is known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Whereabouts<'a> {
    server: &'a str,
    file: Option<&'a Path>,
}

impl Whereabouts<'_> {
    fn short(self) -> String {
        self.file.map_or_else(|| format!("`{}`", self.server), last_name)
    }

    fn long(self) -> String {
        self.file.map_or_else(|| self.short(), |file| format!("{} (on `{}`)", shown(file), self.server))
    }
}

/// Returns the sentences of the question about a call to `server`. The first is short, since a dialog has one line for it.
pub fn question(at_risk: &SecretRisks, server: &str) -> Vec<String> {
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for Risk { secret, harm } in &at_risk.risks {
        let stays = matches!(harm, Harm::GoesTo(file) if secret.server == server && secret.file == *file);
        let from = Whereabouts { server: &secret.server, file: secret.file.as_deref() };
        groups.entry((if stays { &Harm::ChangesLine } else { harm }, from)).or_default().insert(&secret.label);
    }
    let mut sentences = Vec::new();
    if let Some(&(harm, from)) = groups.keys().next() {
        let alike: Vec<_> = groups.iter().filter(|((other, _), _)| *other == harm).map(|(_, labels)| labels).collect();
        let from = if alike.len() == 1 { from.short() } else { format!("{} places", alike.len()) };
        sentences.push(summarize(harm, alike.iter().map(|labels| labels.len()).sum(), &from, server));
    }
    for (&(harm, from), labels) in groups.iter().take(MOST_NAMED) {
        let more = (labels.len() > MOST_NAMED).then(|| format!("{} more", labels.len() - MOST_NAMED));
        sentences.push(describe(harm, &list(labels.iter().copied().take(MOST_NAMED).chain(&more)), from, server));
    }
    if groups.len() > MOST_NAMED {
        sentences.push(format!("Secrets in {} more places are affected too.", groups.len() - MOST_NAMED));
    }
    let consequences: BTreeSet<_> = groups.keys().map(|(harm, _)| consequence(harm)).collect();
    sentences.extend(consequences.into_iter().map(String::from));
    for Unsearched { path, gap } in BTreeSet::from_iter(&at_risk.unsearched).into_iter().take(MOST_NAMED) {
        sentences.push(format!("Toolweir could not check all of {} for secrets.", last_name(path)));
        sentences.push(match gap {
            SearchGap::TooLarge => format!("{} is too large to search, so check it yourself.", shown(path)),
            SearchGap::Unreadable => format!("Part of {} cannot be read, so check it yourself.", shown(path)),
            SearchGap::GitFailed => {
                format!("Git did not say what it would stage in {}, so check `git status` yourself.", shown(path))
            }
        });
    }
    sentences.push("A yes is for this call only.".into());
    sentences
}

fn summarize(harm: &Harm, count: usize, from: &str, server: &str) -> String {
    let secrets = if count == 1 { "a secret".into() } else { format!("{count} secrets") };
    match harm {
        Harm::GoesTo(file) => {
            format!(
                "This call would pass {secrets} from {from} to {}.",
                Whereabouts { server, file: file.as_deref() }.short()
            )
        }
        Harm::Staged => format!("This call would stage {secrets} from {from} in git."),
        Harm::ChangesLine => format!("This call would change a line that holds a secret in {from}."),
        Harm::LosesMark => format!("This call would remove what marks {secrets} in {from}."),
        Harm::Untried(_) => format!("This edit could expose {secrets} in {from}."),
    }
}

fn describe(harm: &Harm, labels: &str, from: Whereabouts<'_>, server: &str) -> String {
    let from = from.long();
    match harm {
        Harm::GoesTo(file) => {
            let to = Whereabouts { server, file: file.as_deref() }.long();
            format!("The real value of {labels} would go from {from} to {to}.")
        }
        Harm::Staged => format!("The next commit would have the real value of {labels} in {from}."),
        Harm::ChangesLine => format!("The real value of {labels} in {from} would be cut, or stand in a changed line."),
        Harm::LosesMark => format!("Nothing in {from} would show any longer that the value of {labels} is secret."),
        Harm::Untried(obstacle) => {
            let why = match obstacle {
                EditObstacle::NotPlain => "it does not simply replace one plain text with another",
                EditObstacle::LooseMatch => "the text that it looks for is not in the file exactly as written",
                EditObstacle::OutOfReach => "only the server can open that file",
                EditObstacle::LongFile => "it involves too much text",
                EditObstacle::OtherCall => "another call is still changing that file",
            };
            format!("{from} holds {labels}, and Toolweir cannot try the edit first, because {why}.")
        }
    }
}

/// Tells the user what to weigh.
fn consequence(harm: &Harm) -> &'static str {
    match harm {
        Harm::GoesTo(_) => "Say yes only if the real value belongs there.",
        Harm::Staged => "To keep a file out of git, say no and add it to .gitignore.",
        Harm::ChangesLine => "Check that the new line does not show the value or send it elsewhere.",
        Harm::LosesMark => "In a later conversation, the model could then read the value.",
        Harm::Untried(_) => "Check that the edit leaves each secret and its line alone.",
    }
}

fn last_name(path: &Path) -> String {
    shown(path.file_name().map_or(path, Path::new))
}

/// A file's name may hold a secret too. It is masked alone, since our own words around `password` can look like one.
fn shown(path: &Path) -> String {
    Scanner::default().mask(&path.to_string_lossy()).into()
}

pub fn refuse_placeholder(flaw: Flaw) -> Refusal {
    let problem = match flaw {
        Flaw::Damaged => "damaged",
        Flaw::Unknown => "damaged or no longer known",
    };
    let text = format!(
        "the arguments hold a placeholder for a secret that is {problem}, and using it would lose that secret. Read the file or record again, and copy its placeholder exactly"
    );
    Refusal::new(RefusalCode::Placeholder, text)
}

pub fn refuse_dropping_characters() -> Refusal {
    Refusal::new(
        RefusalCode::RemovedCharacters,
        "this file or record has invisible characters that are removed when you read it, and this write would drop them. Edit only the other lines, or ask the user to delete those characters first",
    )
}

pub fn refuse_injected_token() -> Refusal {
    Refusal::new(
        RefusalCode::InjectedToken,
        "this call could move or expose a token that the user has set aside for one server, and such a token never moves. Leave it and its line as they are, and edit that file only by replacing plain text",
    )
}
