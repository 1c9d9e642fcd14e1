//! Puts secrets back in place of the placeholders in a call's arguments, and notes each that would go somewhere new.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use toolweir_inspect::secrets::{Quoting, outline, placeholders, plain_placeholder, splice};
use toolweir_wire::{Json, quote};

use super::files::CallTarget;
use super::intent::{Edit, is_sought};
use super::place::{LineDigest, Meaning, lines_around};
use super::risk::{Harm, Risk};
use super::withheld::WithheldSecret;

/// A string of the arguments, with its text and the places of its placeholders.
pub struct PlaceholderString<'a> {
    string: Json<'a>,
    text: Cow<'a, str>,
    spans: Vec<Range<usize>>,
}

impl<'a> PlaceholderString<'a> {
    pub fn all_in(arguments: Json<'a>) -> Vec<Self> {
        let strings = arguments.strings().filter_map(|string| {
            let text = string.as_str()?;
            Some(Self { string, spans: placeholders(&text), text })
        });
        strings.filter(|string| !string.spans.is_empty()).collect()
    }

    fn fragment(&self, line: &Range<usize>) -> Fragment {
        (LineDigest::new(&self.text[line.clone()]), [line.start == 0, line.end == self.text.len()])
    }
}

/// A line of an edit, and whether it is the first and the last. Those may be only part of the file's line.
type Fragment = (LineDigest, [bool; 2]);

/// What a trial of a call's edits says about the lines in them.
pub struct TriedEdits<'a, 'json> {
    /// The edits, if they are known to leave the line of every secret as it was.
    pub harmless: &'a [Edit<'json>],
    /// No text that an edit looks for is known to be missing from the file.
    pub is_exact: bool,
}

/// Why a placeholder cannot turn back.
#[derive(Clone, Copy)]
pub enum Flaw {
    Damaged,
    Unknown,
}

/// The outcome of swapping every placeholder of a call.
#[derive(Default)]
pub struct Swaps<'a> {
    /// The JSON that replaces each string, for the server.
    pub real: Vec<(Json<'a>, String)>,
    /// The same for a question, where that must show more than the placeholder.
    pub shown: Vec<(Json<'a>, String)>,
    pub risks: Vec<Risk>,
    /// A secret goes back to where it came from.
    pub has_returning_secret: bool,
}

/// What one placeholder becomes.
enum Swap {
    /// The server sent this very text, so it stands for nothing.
    Stays,
    Returns(Arc<WithheldSecret>),
    Moves(Arc<WithheldSecret>),
}

impl<'a> Swaps<'a> {
    /// `expands` says that the arguments may use a variable's value, as a shell command can.
    pub fn make(
        target: &CallTarget<'_>,
        strings: &[PlaceholderString<'a>],
        edits: &TriedEdits<'_, '_>,
        expands: bool,
    ) -> Result<Self, Flaw> {
        let file = target.place.path();
        let harmless: HashSet<_> = edits.harmless.iter().flatten().map(|text| text.raw().as_ptr()).collect();
        // An edit that writes a line as it found it leaves that line alone.
        let sought: HashSet<Fragment> = strings
            .iter()
            .filter(|string| edits.is_exact && file.is_some() && is_sought(string.string))
            .flat_map(|string| lines_around(&string.text, &string.spans).map(|(line, _)| string.fragment(&line)))
            .collect();
        let (mut swaps, mut flaw) = (Self::default(), None);
        for written @ PlaceholderString { string, text, spans } in strings {
            let (mut values, mut outlines) = (Vec::new(), Vec::new());
            for (line, spans) in lines_around(text, spans) {
                let fragment = written.fragment(&line);
                let is_line_kept = harmless.contains(&string.raw().as_ptr()) || sought.contains(&fragment);
                for span in spans {
                    let placeholder = &text[span.clone()];
                    let (value, is_in_its_file) =
                        match decide_swap(target, fragment.0, is_line_kept, placeholder, &text[span.end..]) {
                            Ok(Swap::Stays) => continue,
                            // The rest are looked up all the same, so that the engine can fetch them together.
                            Err(found) => {
                                flaw = flaw.or(Some(found));
                                continue;
                            }
                            Ok(Swap::Returns(secret)) => {
                                swaps.has_returning_secret = true;
                                (secret.spelling.clone(), file.is_some())
                            }
                            Ok(Swap::Moves(secret)) => {
                                let quoting = Quoting::after(&text[line.start..span.start]);
                                let value = secret.quoting.respell(&secret.spelling, quoting);
                                swaps.risks.push(Risk { secret, harm: Harm::GoesTo(file.map(Into::into)) });
                                (value, false)
                            }
                        };
                    // A stranger may have written the secret, so the user sees whatever in it could be a command.
                    if !is_in_its_file {
                        outlines.push((span.clone(), outline(&text[..span.start], &value, placeholder, expands)));
                    }
                    values.push((span.clone(), value));
                }
            }
            for (list, parts) in [(&mut swaps.real, values), (&mut swaps.shown, outlines)] {
                if !parts.is_empty() {
                    list.push((*string, quote(&splice(text, parts))));
                }
            }
        }
        flaw.map_or(Ok(swaps), Err)
    }
}

/// `written` is a placeholder in `line`, with the text `after` behind it.
fn decide_swap(
    target: &CallTarget<'_>,
    line: LineDigest,
    is_line_kept: bool,
    written: &str,
    after: &str,
) -> Result<Swap, Flaw> {
    let has_seen = |meaning| target.withheld.has_seen(line.sighting(target.key, written, meaning));
    let is_same_line = has_seen(Meaning::Secret);
    if !is_same_line && has_seen(Meaning::Itself) {
        return Ok(Swap::Stays);
    }
    let has_extra_digit = !is_same_line && after.starts_with(|next: char| next.is_ascii_hexdigit());
    let placeholder = plain_placeholder(written).filter(|_| !has_extra_digit).ok_or(Flaw::Damaged)?;
    let secret = target.withheld.secret_behind(&placeholder).ok_or(Flaw::Unknown)?;
    let returns = is_same_line || (is_line_kept && target.own_secret(written).is_some());
    Ok(if returns { Swap::Returns(secret) } else { Swap::Moves(secret) })
}
