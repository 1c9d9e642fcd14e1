//! `toolweir log`.

use std::cell::Cell;
use std::io::{BufWriter, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};
use toolweir_admin::text::count;
use toolweir_inspect::hidden::{visible, visible_json};
use toolweir_store::Places;
use toolweir_store::audit::{self, AuditFilter, AuditLine, AuditReader, ChainStatus};

use crate::Status;
use crate::terminal::{bad, good, out, warn};

const VERDICTS: [&str; 10] =
    ["allow", "ask", "deny", "retry", "failed", "hold", "approved", "declined", "pinned", "notice"];

#[derive(Args)]
#[command(after_help = "\
Each line has the time, the verdict, the server and tool, a code for the reason, and details. The log holds no \
arguments and no results.

Verdicts:
  allow, ask, deny     Toolweir let a call through, asked you about it, or refused it
  approved, declined   you said yes or no
  retry, failed        the connection broke and the call was sent again, or the server did not answer it
  hold                 a server changed, and the change is blocked until you review it
  pinned               a review's approvals were saved
  notice               anything else worth knowing

Examples:
  toolweir log --verdict deny --since 2h
  toolweir log --server github --follow
  toolweir log --verify")]
pub struct Options {
    /// Only this server. * stands for any text
    #[arg(long)]
    server: Option<String>,
    /// Only this tool. * stands for any text
    #[arg(long)]
    tool: Option<String>,
    /// Only this verdict
    #[arg(long, value_parser = VERDICTS)]
    verdict: Option<String>,
    /// From this time on: 30m, 2h, 7d, 2027-01-02 or 2027-01-02T10:00
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// Only the newest N records
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<usize>,
    /// Keep printing records as they are written
    #[arg(long, short)]
    follow: bool,
    /// Print each record as a line of JSON
    #[arg(long)]
    json: bool,
    /// Check that no record was changed or removed, and exit 1 if one was
    #[arg(long, conflicts_with_all = ["server", "tool", "verdict", "since", "until", "last", "follow", "json"])]
    pub verify: bool,
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    if options.verify {
        return verify(places);
    }
    let (server, tool) = (options.server.clone().map(Into::into), options.tool.clone().map(Into::into));
    let filter =
        AuditFilter { server, tool, verdict: options.verdict.clone(), since: options.since, until: options.until };
    let (mut output, zone) = (BufWriter::with_capacity(1 << 16, std::io::stdout().lock()), TimeZone::system());
    let is_empty = Cell::new(true);
    let print = |output: &mut dyn Write, record: AuditLine| -> Result<()> {
        is_empty.set(false);
        if options.json {
            return Ok(writeln!(output, "{}", visible_json(&record.line))?);
        }
        let event = record.event();
        let time = zone.to_datetime(record.time).strftime("%F %T");
        let subject = format!("{}{}{}", event.server, if event.tool.is_empty() { "" } else { "/" }, event.tool);
        let line = format!("{:<8} {subject}  {}  {}", event.verdict, event.reason, event.detail);
        Ok(writeln!(output, "{time}  {}", visible(line.trim_end()))?)
    };
    let mut reader = AuditReader::new(&places.state, filter.clone());
    if let Some(last) = options.last {
        reader.skip_to_end()?;
        audit::latest(&places.state, &filter, last)?.into_iter().try_for_each(|record| print(&mut output, record))?;
    }
    loop {
        if options.follow || options.last.is_none() {
            reader.read_new(|record| print(&mut output, record))?;
        }
        output.flush()?;
        if !options.follow {
            if is_empty.get() && !options.json {
                anstream::eprintln!("The log has no record that matches.");
            }
            return Ok(Status::Fine);
        }
        std::thread::sleep(Duration::from_millis(150));
    }
}

fn verify(places: &Places) -> Result<Status> {
    let reports = audit::verify(&places.state)?;
    for report in &reports {
        match &report.outcome {
            ChainStatus::Tampered(how) => {
                out!("{} {}: {}", bad("tampered"), visible(&report.chain), visible(&how.to_string()))
            }
            ChainStatus::Crashed => out!(
                "{} {}: the process that wrote this part of the log ended abruptly. What it wrote ({}) is unchanged.",
                warn("crashed "),
                visible(&report.chain),
                count(report.lines as usize, "record")
            ),
            ChainStatus::Intact | ChainStatus::Running => {}
        }
    }
    let tampered = reports.iter().filter(|report| matches!(report.outcome, ChainStatus::Tampered(_))).count();
    let totals = format!(
        "{} in {}",
        count(reports.iter().map(|report| report.lines as usize).sum(), "record"),
        count(reports.len(), "chain")
    );
    if tampered == 0 {
        out!("{} {totals}. None was changed or removed. Each run of Toolweir writes one chain.", good("Intact:"));
    } else {
        out!("{} failed the check, of {totals}. Records there may be forged or missing.", count(tampered, "chain"));
    }
    Ok(Status::failed_if(tampered > 0))
}

fn time(text: &str) -> Result<Timestamp> {
    let ago = || ZonedDateTime::now().checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    let local = || text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok();
    let parsed = text.parse().ok().or_else(|| ago().or_else(local).map(|zoned| zoned.timestamp()));
    parsed.context("write a span such as 2h or 7d, or a time such as 2027-01-02T10:00")
}
