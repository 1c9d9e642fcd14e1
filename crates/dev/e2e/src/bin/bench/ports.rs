//! What a server's connections to its own listeners cost, in both sandbox modes.

use std::io;

use serde_json::json;
use toolweir_e2e::{Lab, Machine};
use toolweir_scripted::text_of;

use crate::Common;
use crate::report::Table;

const PROBES: &str = include_str!("../../../../../../tests/real/system_probes.py");
const MEASURES: [(&str, &str); 2] = [("connection_time", "a connection, µs"), ("transfer_time", "a megabyte, µs")];

pub fn run(options: &Common) -> io::Result<()> {
    for machine in Machine::BOTH {
        let lab = Lab::on(machine);
        let server = json!(lab.path("bin/hostile_server.py"));
        let contenders = [("unconfined", "sandbox.danger_unconfined = true"), ("guarded", "")];
        for (name, setting) in contenders {
            lab.configure(&format!(
                "[servers.{name}]\ncommand = 'python3'\nargs = [{server}]\ntools.'*'.reach = 'none'\n{setting}"
            ));
        }
        lab.approve();
        let mut clients = contenders.map(|(name, _)| (name, lab.connect(&[name], "2025-11-25", json!({}))));
        let mut table = Table::new("unconfined");
        for (probe, row) in MEASURES.into_iter().cycle().take(MEASURES.len() * options.rounds) {
            for (name, client) in &mut clients {
                let answer = text_of(&client.call("attempt", json!({"way": ["run", "python3", "-c", PROBES, probe]}))?);
                table.add(row, name, answer.trim().parse().map_err(|_| io::Error::other(answer))?);
            }
        }
        println!("\n{machine:?}");
        table.print();
    }
    Ok(())
}
