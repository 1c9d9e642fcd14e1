//! The words by which a tool's name, its description or an argument's value says that it reads or writes.

use toolweir_inspect::definition::name_words;

use crate::config::tool_traits::Effect;
use crate::prose::is_among;

/// Reads that are never the thing acted on, as `list` is in `list_add`.
const PLAIN_READS: &str = "get read fetch retrieve describe show inspect explain lookup";

const READS: &str = "list search find view count status diff query scan grep peek preview info stats statistics exists \
    history whoami ping recommend research discover compare screenshot browse";

/// These mean a read only at the start of a description.
const OPENING_READS: &str = "return display print enumerate look check calculate compute lint validate";

/// A tool whose name starts with one of these cannot honestly call itself read-only.
const PLAIN_WRITES: &str = "create update delete remove write send edit add set put patch move upload push merge drop \
    insert kill install deploy publish transfer pay reset append save apply";

const WRITES: &str = "del rm rename replace clear purge flush truncate destroy erase wipe upsert modify change store post \
    submit reply comment commit cancel close reopen start stop restart pause resume enable disable toggle approve reject \
    assign unassign invite grant revoke archive restore rollback revert undo import uninstall upgrade scale copy fork \
    mark lock unlock register subscribe unsubscribe trigger schedule book buy sell refund charge increment decrement pop \
    consume ack acknowledge dequeue sync refresh rotate switch attach detach overwrite login logout click fill press \
    materialize persist ingest play";

/// What these do depends on what they are given.
const RUNNERS: &str = "execute exec run";
const QUERIES: &str = "query sql statement select search report";

/// Writes that are nouns after `list`.
const LISTED_THINGS: &str = "run commit comment schedule deploy trigger";

/// What may stand before a description's verb, as in "Use this tool to list…".
const FILLERS: &str = "this the a tool function use used is to will can you it lets allows";

/// Writes that are no nouns, so that they mean a second verb after "and". In "issues and comments" that is not so.
const JOINED: &str = "create delete remove write send add set save store mark clear replace reset modify apply install";

/// A read with these words takes what it reads away from others.
const CONSUMING: &str = "consumer consume consumes dequeue dequeues pop pops acknowledge acknowledges";

fn effect_of(word: &str) -> Option<Effect> {
    let is_in = |lists: &[&str]| lists.iter().any(|list| is_among(list, word));
    let writes = is_in(&[PLAIN_WRITES, WRITES, RUNNERS]).then_some(Effect::Write);
    is_in(&[PLAIN_READS, READS]).then_some(Effect::Read).or(writes)
}

/// The words of a tool's name, or of a value that chooses an operation.
pub struct Name(Vec<String>);

impl Name {
    pub fn of(name: &str) -> Self {
        Self(name_words(name))
    }

    pub fn has_any(&self, list: &str) -> bool {
        self.0.iter().any(|word| is_among(list, word))
    }

    pub fn ends_in(&self, list: &str) -> bool {
        self.0.last().is_some_and(|word| is_among(list, word))
    }

    pub fn is(&self, list: &str) -> bool {
        is_among(list, &self.0.concat())
    }

    /// Such as `execute_sql` and `run_report`.
    pub fn runs_query(&self) -> bool {
        self.has_any(RUNNERS) && self.has_any(QUERIES)
    }

    /// Such as `execute` and `sqlite_execute`, which do not say what is run.
    pub fn only_runs(&self) -> bool {
        self.ends_in("execute") && self.0.iter().filter_map(|word| effect_of(word)).count() == 1
    }

    /// What its first verb says. In `get_and_delete` both count.
    pub fn effect(&self) -> Option<Effect> {
        let mut effects = self.verbs().filter_map(effect_of);
        if self.has_any("and or then") { effects.max() } else { effects.next() }
    }

    /// Whether its read may be a noun that a later write acts on, as in `status_update`.
    pub fn is_ambiguous(&self) -> bool {
        !self.has_any(PLAIN_READS) && self.verbs().any(|word| effect_of(word) == Some(Effect::Write))
    }

    /// What it means as an argument's value, which no description explains. So `find_replace` and `list_add` count as
    /// writes, while `list_run_jobs` names what is listed.
    pub fn effect_as_choice(&self) -> Option<Effect> {
        let is_noun = |word: &String| effect_of(word) != Some(Effect::Write) || is_among(LISTED_THINGS, word);
        let is_listing = self.0.len() > 2 && self.0[0] == "list" && self.0.iter().all(is_noun);
        if self.is_ambiguous() && !is_listing { Some(Effect::Write) } else { self.effect() }
    }

    /// Such as `start_search`.
    pub fn starts_read(&self) -> bool {
        self.0.windows(2).any(|pair| pair[0] == "start" && effect_of(&pair[1]) == Some(Effect::Read))
    }

    pub fn contradicts_reading(&self) -> bool {
        let is_plain = |word: &str| is_among(PLAIN_WRITES, word) || is_among(RUNNERS, word);
        let before_read = |word: &&str| self.has_any("and or") || effect_of(word) != Some(Effect::Read);
        self.verbs().take_while(before_read).any(is_plain)
    }

    fn verbs(&self) -> impl Iterator<Item = &str> {
        let runs_query = self.runs_query();
        self.0.iter().map(String::as_str).filter(move |word| !(runs_query && is_among(RUNNERS, word)))
    }
}

/// What the first sentence of a description says that its tool does.
pub fn described_effect(description: &str) -> Option<Effect> {
    let sentence = description.trim_start().split(['.', '\n']).next().unwrap_or_default();
    let words = name_words(&sentence.to_lowercase());
    let is_write = |word: &String| forms(word).any(|verb| is_among(PLAIN_WRITES, &verb) || is_among(WRITES, &verb));
    let first = words.iter().find(|word| !is_among(FILLERS, word) && !word.ends_with("ly") || is_write(word))?;
    let joins_write =
        |pair: &[String]| is_among("and or then", &pair[0]) && forms(&pair[1]).any(|it| is_among(JOINED, &it));
    if is_write(first) || words.windows(2).any(joins_write) || words.iter().any(|word| is_among(CONSUMING, word)) {
        return Some(Effect::Write);
    }
    forms(first)
        .any(|verb| effect_of(&verb) == Some(Effect::Read) || is_among(OPENING_READS, &verb))
        .then_some(Effect::Read)
}

/// Whether a description says that its tool saves a file whatever it is given, or costs money.
pub fn admits_side_effect(description: &str) -> bool {
    let text = description.to_lowercase();
    let saves_file = |sentence: &str| {
        let words = name_words(sentence);
        let has_any = |list: &str| words.iter().any(|word| is_among(list, word));
        let is_verb = |position: usize| position == 0 || words[position - 1] == "and";
        let saves = (0..words.len()).any(|at| is_verb(at) && is_among("save saves writes", &words[at]));
        saves && has_any("file files disk") && !has_any("if when unless optionally")
    };
    text.split(['.', '\n']).take(4).any(saves_file) || ["incur cost", "incurs cost"].iter().any(|it| text.contains(it))
}

/// What a verb could be without its ending for the third person.
fn forms(word: &str) -> impl Iterator<Item = String> {
    [("", ""), ("s", ""), ("es", ""), ("ies", "y")]
        .into_iter()
        .filter_map(|(ending, plain)| Some(word.strip_suffix(ending)?.to_owned() + plain))
}
