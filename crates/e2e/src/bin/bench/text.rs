//! The scanners on text that nobody has tuned them to: the sources of Toolweir's dependencies.

use std::hint::black_box;
use std::io;
use std::path::PathBuf;
use std::time::Instant;

use toolweir_inspect::secrets::Scanner;

use crate::report::median;

const KINDS: [(&str, &[&str]); 3] =
    [("source code", &["rs", "c", "h", "js", "mjs", "ts", "py"]), ("JSON", &["json"]), ("prose", &["md", "rst"])];

#[derive(clap::Args)]
pub struct Options {
    /// Folders of honest files, such as ~/.cargo/registry/src and tests/real/node_modules
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    /// Print each hit
    #[arg(long)]
    hits: bool,
}

pub fn run(options: &Options) -> io::Result<()> {
    println!("| Text | MB | Secrets, MB/s | Hits |\n|---|---:|---:|---:|");
    for (kind, endings) in KINDS {
        let paths = options.folders.iter().flat_map(walkdir::WalkDir::new).flatten().map(walkdir::DirEntry::into_path);
        let paths =
            paths.filter(|path| path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known)));
        let files: Vec<_> = paths.filter_map(|path| Some((std::fs::read_to_string(&path).ok()?, path))).collect();
        let megabytes = files.iter().map(|(text, _)| text.len()).sum::<usize>() as f64 / 1e6;
        let (scanner, mut hits) = (Scanner::default(), 0);
        for (text, path) in &files {
            for secret in scanner.find(text) {
                hits += 1;
                let shown = &text[text.floor_char_boundary(secret.span.start.saturating_sub(30))
                    ..text.floor_char_boundary(secret.span.end.min(secret.span.start + 50))];
                options.hits.then(|| eprintln!("{}: {}: {shown:?}", path.display(), secret.kind));
            }
        }
        let speed = megabytes / seconds(|| files.iter().for_each(|(text, _)| drop(black_box(scanner.find(text)))));
        println!("| {kind} | {megabytes:.0} | {speed:.0} | {hits} |");
    }
    Ok(())
}

fn seconds(work: impl Fn()) -> f64 {
    let mut times = [(); 3].map(|()| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    });
    median(&mut times)
}
