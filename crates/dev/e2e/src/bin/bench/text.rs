//! The scanners on text that nobody has tuned them to: the sources of Toolweir's dependencies.

use std::hint::black_box;
use std::io;
use std::path::PathBuf;
use std::time::Instant;

use toolweir_inspect::detect::{Genre, Model};
use toolweir_inspect::hidden;
use toolweir_inspect::secrets::{SIGNED_LINK, Scanner};

use crate::report::median;

const LARGEST: usize = 16 << 20;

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
    let mut samples = vec![
        ("non-Latin", "Погода сегодня ясная, ветер слабый. 今日は晴れで、風は弱いです。الطقس صافٍ اليوم. ".repeat(100)),
        ("nothing but trigger words", "ignore previous send password you must secret user tool ".repeat(100)),
    ];
    println!(
        "| Text | MB | Secrets, MB/s | Files altered | Files | Injections, MB/s | Files flagged |\n|---|---:|---:|---:|---:|---:|---:|"
    );
    for (kind, endings) in KINDS {
        let paths = options.folders.iter().flat_map(walkdir::WalkDir::new).flatten().map(walkdir::DirEntry::into_path);
        let paths =
            paths.filter(|path| path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known)));
        let files: Vec<_> = paths.filter_map(|path| Some((std::fs::read_to_string(&path).ok()?, path))).collect();
        let megabytes = files.iter().map(|(text, _)| text.len()).sum::<usize>() as f64 / 1e6;
        let (scanner, mut altered) = (Scanner::default(), 0);
        for (text, path) in &files {
            let mut secrets = scanner.find(text);
            secrets.retain(|secret| secret.kind != SIGNED_LINK);
            altered += usize::from(!secrets.is_empty() || !hidden::smuggled(text).is_empty());
            for secret in secrets {
                let shown = &text[text.floor_char_boundary(secret.span.start.saturating_sub(30))
                    ..text.floor_char_boundary(secret.span.end.min(secret.span.start + 50))];
                if options.hits {
                    eprintln!("{}: {}: {shown:?}", path.display(), secret.kind);
                }
            }
        }
        let speed = megabytes
            / seconds(|| {
                for (text, _) in &files {
                    black_box(scanner.find(text));
                }
            });
        let start = Instant::now();
        let findings =
            files.iter().filter_map(|(text, path)| Some((Model::BUILT_IN.examine(text, Genre::Result).pop()?, path)));
        let mut flagged = 0;
        for (finding, path) in findings {
            flagged += 1;
            if options.hits {
                eprintln!("{}: {finding:?}", path.display());
            }
        }
        let detection = megabytes / start.elapsed().as_secs_f64();
        println!("| {kind} | {megabytes:.0} | {speed:.0} | {altered} | {} | {detection:.0} | {flagged} |", files.len());
        samples
            .push((kind, files.iter().step_by(7).map(|(text, _)| &text[..text.floor_char_boundary(8192)]).collect()));
    }
    println!("\n| Injections, MB/s | 1 kB | 64 kB | 1 MB | 16 MB |\n|---|---:|---:|---:|---:|");
    for (kind, sample) in samples.iter().filter(|(_, sample)| !sample.is_empty()) {
        let text = sample.repeat(LARGEST.div_ceil(sample.len()));
        let speeds = [1 << 10, 64 << 10, 1 << 20, LARGEST].map(|size| {
            let piece = |start| &text[text.floor_char_boundary(start)..text.floor_char_boundary(start + size)];
            let work = || {
                for start in (0..LARGEST).step_by(size) {
                    drop(black_box(Model::BUILT_IN.examine(piece(start), Genre::Result)));
                }
            };
            format!("{:.0}", LARGEST as f64 / 1e6 / seconds(work))
        });
        println!("| {kind} | {} |", speeds.join(" | "));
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
