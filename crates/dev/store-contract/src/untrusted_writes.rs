//! What was written after untrusted content.

use std::fs;
use std::path::Path;

use toolweir_store::untrusted_writes::{StorageExtent, UntrustedWrite};

use crate::fixture::Fixture;

fn at(path: impl AsRef<Path>) -> StorageExtent {
    StorageExtent::Paths(vec![path.as_ref().into()])
}

pub async fn a_file_counts_for_every_server_and_a_folder_for_its_writer(t: &Fixture) {
    let home = &t.places.home;
    fs::create_dir_all(home.join("repo")).unwrap();
    t.store.mark_untrusted_write("files", &at(home.join("notes/a_b.txt"))).await.unwrap();
    t.store.mark_untrusted_write("git", &at(home.join("repo"))).await.unwrap();
    for (server, path, is_touched) in [
        ("other", "notes/a_b.txt", true),
        ("other", "notes", true),
        ("other", "note", false),
        ("other", "n_tes", false),
        ("other", "NOTES", false),
        ("files", "notes/a_b.txt.old", false),
        ("git", "repo/src/main.rs", true),
        ("git", "repository", false),
        ("other", "repo/src/main.rs", false),
    ] {
        let found = t.other.touches_untrusted_write(server, &at(home.join(path))).await.unwrap();
        assert_eq!(found, is_touched, "{server} reads {path}");
    }
    assert!(t.other.touches_untrusted_write("git", &StorageExtent::Whole).await.unwrap());
    assert!(!t.other.touches_untrusted_write("other", &StorageExtent::Whole).await.unwrap());
}

pub async fn marks_are_listed_and_cleared_by_server_and_path(t: &Fixture) {
    let client = t.enter_named("chat").await;
    let has_any = async || t.other.load_context(&client).await.unwrap().has_untrusted_writes;
    assert!(!has_any().await);
    let both = StorageExtent::Paths(vec!["/project/b".into(), "/project/a".into()]);
    for (server, extent) in [("memory", &StorageExtent::Whole), ("files", &both), ("files", &both)] {
        t.store.mark_untrusted_write(server, extent).await.unwrap();
    }
    assert!(has_any().await && t.other.touches_untrusted_write("memory", &at("/anywhere")).await.unwrap());
    assert!(!t.other.touches_untrusted_write("files", &at("/anywhere")).await.unwrap());
    let listed = [("files", Some("/project/a")), ("files", Some("/project/b")), ("memory", None)]
        .map(|(server, path)| UntrustedWrite { server: server.into(), path: path.map(Into::into) });
    assert_eq!(t.other.untrusted_writes().await.unwrap(), listed);

    for (server, path) in [("files", Some(Path::new("/project/a"))), ("files", None), ("memory", None)] {
        assert_eq!(t.store.clear_untrusted_writes(server, path).await.unwrap(), 1);
    }
    assert!(!has_any().await);
}
