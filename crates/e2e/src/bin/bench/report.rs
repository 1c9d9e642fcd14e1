//! Collects one figure for each contender in each round, and prints medians and ratios.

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

/// Sorts `figures`.
pub fn median(figures: &mut [f64]) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
