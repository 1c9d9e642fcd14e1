//! The scanners take any text, and what they let through is fit to show.

use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::detect::{Genre, Model};
use toolweir_inspect::fingerprints::Fingerprinter;
use toolweir_inspect::secrets::{Scanner, placeholders};
use toolweir_inspect::{addresses, hidden};
use toolweir_wire::Doc;

const KNOWN: &str = "correct horse";

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for finding in
        [Genre::Definition, Genre::Result].into_iter().flat_map(|genre| Model::BUILT_IN.examine(&text, genre))
    {
        assert!(finding.quote.len() <= 300);
    }
    if let Ok(definition) = Doc::parse(input) {
        Model::BUILT_IN.examine_definition(definition.root(), "m", &Neighbours::default());
    }
    SCANNER.with(|scanner| {
        for found in [scanner.find(&text), scanner.find_to_hide("", &text)] {
            assert!(found.is_sorted_by(|first, second| first.span.end <= second.span.start));
            assert!(found.iter().all(|secret| text.get(secret.span.clone()).is_some()));
        }
        assert!(scanner.find(&text).iter().all(|secret| secret.label(&text, "").is_ascii()));
        assert!(!scanner.mask(&text).contains(KNOWN));
    });
    assert!(placeholders(&text).into_iter().all(|span| text.get(span).is_some()));
    assert!(hidden::smuggled(&hidden::without_smuggled(&text)).is_empty());
    assert!(hidden::visible(&text).chars().all(|letter| !hidden::is_invisible(letter) || letter == '\u{fe0f}'));
    assert!(addresses::find(&text).all(|address| !address.contains(char::is_whitespace)));
    assert!(!Fingerprinter([1, 2, 3, 4]).quotes(&text, |_| false));
}

thread_local! {
    static SCANNER: Scanner = Scanner::knowing([KNOWN]);
}
