//! Fuzz targets. Each module's `check` asserts what must hold for any input, and `scripts/fuzz` searches for an input
//! that breaks it. Start reading at [`sse`], the shortest.
//!
//! `inputs/TARGET/` holds the inputs that a search starts from, and each one that has found a fault. The tests replay them.
#![forbid(unsafe_code)]

pub mod clients;
pub mod dns;
pub mod frames;
pub mod gateway;
pub mod headers;
pub mod log;
pub mod settings;
pub mod sse;
pub mod text;
pub mod tls;

/// Splits an input at lines of `====`. Missing parts are empty.
fn split_parts<const COUNT: usize>(input: &[u8]) -> [String; COUNT] {
    let text = String::from_utf8_lossy(input);
    let mut parts = text.splitn(COUNT, "\n====\n");
    std::array::from_fn(|_| parts.next().unwrap_or_default().into())
}

/// Cuts an input into pieces, as a network would. Their size depends on its length, so that the fuzzer varies it.
fn cut_into_pieces(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.chunks(1 + input.len() % 13)
}

#[cfg(test)]
mod tests {
    macro_rules! replays {
        ($($target:ident)*) => {$(
            #[test]
            fn $target() {
                let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/inputs/", stringify!($target)));
                let replayed = files.unwrap().map(|file| crate::$target::check(&std::fs::read(file.unwrap().path()).unwrap()));
                assert!(replayed.count() > 0);
            }
        )*};
    }

    replays!(clients dns frames gateway headers log settings sse text tls);
}
