//! Moves the time that a lab's commands see, through libfaketime.

use std::path::PathBuf;

use crate::Lab;

pub struct Clock(PathBuf);

impl Clock {
    /// Takes over the time of the commands that start from now on. Without `moves_timers`, only the date moves, as in
    /// a real jump of the clock.
    pub fn of(lab: &mut Lab, moves_timers: bool) -> Self {
        let library =
            Lab::finish(lab.program("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]), "").exits(0).stdout;
        let file = lab.write("clock", "+0");
        let variables = [
            ("LD_PRELOAD", library.trim()),
            ("FAKETIME_TIMESTAMP_FILE", &file.to_string_lossy()),
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", if moves_timers { "0" } else { "1" }),
        ];
        lab.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        Self(file)
    }

    /// Sets the offset from the real time, such as `+16m` or `-400d`.
    pub fn set(&self, offset: &str) {
        let draft = self.0.with_extension("next");
        std::fs::write(&draft, offset).and_then(|()| std::fs::rename(&draft, &self.0)).unwrap();
    }
}
