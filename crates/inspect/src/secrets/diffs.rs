//! Takes unified diffs apart, since the sign before each line hides the syntax that marks a secret.

use std::sync::LazyLock;

use memchr::memmem::Finder;

/// The old or the new text of a diff, as the files have it.
pub struct DiffSide {
    pub text: Vec<u8>,
    /// Where each line starts, here and in the diff.
    starts: Vec<(usize, usize)>,
}

impl DiffSide {
    /// Collects the lines of the `hunks` that start at these offsets. `sign` is `-` for the old side, and `+` for the new.
    pub fn of(diff: &[u8], hunks: &[usize], sign: u8) -> Self {
        let mut side = Self { text: Vec::new(), starts: Vec::new() };
        for &hunk in hunks {
            // What follows does not go on from the line above.
            side.starts.push((side.text.len(), hunk));
            side.text.extend(b"@\n");
            let mut lines = diff[hunk..].split_inclusive(|&byte| byte == b'\n');
            let mut start = hunk + lines.next().map_or(0, <[u8]>::len);
            for line in lines.take_while(|line| b" +-\\\r\n".contains(&line[0])) {
                if line[0] == sign || line[0] == b' ' {
                    side.starts.push((side.text.len(), start + 1));
                    side.text.extend(&line[1..]);
                }
                start += line.len();
            }
        }
        side
    }

    /// Returns where in the diff the byte at `offset` is.
    pub fn place(&self, offset: usize) -> usize {
        let (here, there) = self.starts[self.starts.partition_point(|(start, _)| *start <= offset) - 1];
        there + offset - here
    }
}

/// Returns the files that the diffs in the strings of `json` change.
pub fn changed_files(json: &str) -> impl Iterator<Item = &str> {
    static HEADER: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("\\n+++ "));
    HEADER.find_iter(json.as_bytes()).filter_map(|at| json[at + HEADER.needle().len()..].split(['\\', '"']).next())
}
