//! Collects one figure for each contender in each round, and prints medians and ratios.

use std::io;
use std::time::{Duration, Instant};

const TURNS: usize = 12;
const TURN: Duration = Duration::from_millis(40);

pub struct Table {
    /// The contender that ratios are taken against, round by round.
    floor: &'static str,
    rows: Vec<Row>,
}

struct Row {
    measure: String,
    contender: String,
    rounds: Vec<f64>,
}

impl Table {
    pub fn new(floor: &'static str) -> Self {
        Self { floor, rows: Vec::new() }
    }

    pub fn add(&mut self, measure: &str, contender: &str, figure: f64) {
        match self.rows.iter_mut().find(|row| row.measure == measure && row.contender == contender) {
            Some(row) => row.rounds.push(figure),
            None => {
                let position =
                    self.rows.iter().rposition(|row| row.measure == measure).map_or(self.rows.len(), |last| last + 1);
                self.rows.insert(
                    position,
                    Row { measure: measure.into(), contender: contender.into(), rounds: vec![figure] },
                );
            }
        }
    }

    /// Adds each contender's median. They take short turns, so that a change in the machine's load hits all alike.
    pub fn time_in_turns<C>(
        &mut self,
        measure: &str,
        contenders: &mut [(&str, C)],
        mut call: impl FnMut(&mut C) -> io::Result<Duration>,
    ) -> io::Result<()> {
        let mut times = vec![Vec::new(); contenders.len()];
        for turn in 0..=TURNS {
            // A second of samples is enough for a slow contender.
            for ((_, contender), times) in
                contenders.iter_mut().zip(&mut times).filter(|(_, times)| times.iter().sum::<f64>() < 1e6)
            {
                let start = Instant::now();
                while start.elapsed() < TURN {
                    times.push(call(contender)?.as_secs_f64() * 1e6);
                }
                // The first turn warms up.
                times.retain(|_| turn > 0);
            }
        }
        for ((name, _), times) in contenders.iter().zip(&mut times) {
            self.add(measure, name, median(times));
        }
        Ok(())
    }

    pub fn print(&self) {
        println!("\n| Measure | Contender | Median | Times {} (least to most) |\n|---|---|---:|---|", self.floor);
        for row in &self.rows {
            let floor = self.rows.iter().find(|floor| {
                floor.measure == row.measure && floor.contender == self.floor && row.contender != self.floor
            });
            let ratio = floor.map_or(String::new(), |floor| {
                let mut ratios: Vec<_> =
                    row.rounds.iter().zip(&floor.rounds).map(|(figure, floor)| figure / floor).collect();
                format!("{:.2} ({:.2} to {:.2})", median(&mut ratios), ratios[0], ratios[ratios.len() - 1])
            });
            println!("| {} | {} | {:.1} | {ratio} |", row.measure, row.contender, median(&mut row.rounds.clone()));
        }
    }
}

/// Returns the median, and leaves `figures` sorted.
pub fn median(figures: &mut [f64]) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
