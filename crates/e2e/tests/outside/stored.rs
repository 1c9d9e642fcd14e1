//! What earlier releases stored opens whole. `tests/stored/VERSION` was written by the release with those formats.

use toolweir_e2e::web::Site;
use toolweir_e2e::{assert_has, repository};

use crate::remote::speak;
use crate::world::DIARY;
use crate::*;

#[test]
fn the_files_of_format_version_1_open_whole() {
    let mut lab = Lab::new();
    let sample = repository().join("crates/e2e/tests/stored/1/.");
    Lab::finish(lab.program("cp").arg("-r").arg(sample).arg(lab.path("")), "").exits(0);
    let site = Site::as_internet(&mut lab, &["tracker.example"], |request| speak(request, "done"));
    lab.env.extend(
        [("URL", "https://tracker.example/mcp"), ("TOOLWEIR_CONTEXT", "chat")]
            .map(|(name, value)| (name.into(), value.into())),
    );

    assert_has!(lab.run(&["log", "--verify"]).exits(0).stdout, "Intact: 7 records in 4 chains");
    assert_eq!(lab.log(&["--server", "web", "--verdict", "approved"]).len(), 1);
    lab.run(&["review", "--check"]).exits(0);
    assert_has!(lab.run(&["token", "list"]).exits(0).stdout, "robot: web");

    let mut client = lab.client();
    passes(&mut client, "web__look", json!({}));
    assert_eq!(lab.log(&["-n", "1"])[0]["reason"], "accepts");
    refused(&mut client, "web__look", json!({"text": DIARY}));
    assert_has!(json!(lab.pending()), "word for word from notes");
    assert!(site.requests().iter().all(|request| request.header("authorization") == Some("Bearer the-stored-token")));

    lab.run(&["init", "--undo"]).exits(0);
    assert_eq!(lab.read("project/mcp.json"), r#"{"mcpServers": {"db": {"command": "db"}}}"#);
}
