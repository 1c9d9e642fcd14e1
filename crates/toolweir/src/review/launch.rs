//! Everything that is settled before a server first runs, and the grants and rules that are offered after.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use toolweir_gateway::Survey;
use toolweir_inspect::hidden::visible;
use toolweir_policy::catalog::{Server, Standing};
use toolweir_policy::config::ServerConfig;
use toolweir_policy::container::Container;
use toolweir_policy::hosts;
use toolweir_policy::triple::{Triple, triples};
use toolweir_sandbox::{Event, Protection};

use super::{Mode, Occasion, Reviewer, show};
use crate::terminal::{bad, bold, confirm, dim, out, warn};
use crate::{doctor, edit};

impl Reviewer<'_> {
    /// Listing a server runs it, so this comes first. Returns the server as it stands after any grant that the user added.
    pub(super) async fn approve_launch(&self, server: &Rc<Server>) -> Result<Option<Rc<Server>>> {
        let has_new_program = self.host.check_program(server).is_err_and(|error| error.needs_review());
        if server.standing == Standing::Approved && !has_new_program {
            return Ok(Some(server.clone()));
        }
        show::launch(server)?;
        if has_new_program && server.standing != Standing::Unreviewed {
            out!("  its program is not the file that was approved for this platform");
        }
        let protection =
            self.host.protection(&server.settings).await.ok().filter(|_| server.settings.command.is_some());
        for line in doctor::secret_handling(&server.settings, protection)
            .chain(protection.filter(|protection| !matches!(protection, Protection::Sandbox(_))).map(doctor::describe))
        {
            out!("  {} {}", warn("note:"), visible(&line));
        }
        let weaknesses = Container::read(&server.settings).map(|container| container.weaknesses).unwrap_or_default();
        for weakness in &weaknesses {
            out!("  {} {}", bad("FLAGGED"), visible(weakness));
        }
        let is_approved = match self.mode {
            Mode::Check => false,
            Mode::Unattended => weaknesses.is_empty() || self.answers.danger_accept_flagged,
            Mode::Interactive => {
                (self.occasion == Occasion::JustAdded && weaknesses.is_empty())
                    || confirm("Start it, to see what it offers?")?
            }
        };
        if !is_approved {
            return Ok(None);
        }
        let server = if server.standing == Standing::Unreviewed && matches!(protection, Some(Protection::Sandbox(_))) {
            self.propose_grants(server)?
        } else {
            server.clone()
        };
        Ok(self.accepts_unmasked(&server).await?.then_some(server))
    }

    /// An argument that names a path is no grant of it: unattended, the proposals are only shown.
    fn propose_grants(&self, server: &Rc<Server>) -> Result<Rc<Server>> {
        for (key, grant) in proposals(&server.settings) {
            let verb = if key == "net" { "reach" } else { "read" };
            if self.mode != Mode::Interactive {
                out!(
                    "  {}",
                    dim(format!(
                        "Its settings name {}. If it should {verb} that, add it to its `sandbox.{key}`.",
                        visible(&grant)
                    ))
                );
            } else if confirm(&format!("Its settings name {}. Let it {verb} that?", visible(&grant)))? {
                let key = if key == "read" && confirm("And write there?")? { "write" } else { key };
                edit::extend_list(self.places, &["servers", &server.name, "sandbox"], key, &[], &[grant])?;
            }
        }
        Ok(self.places.catalog()?.servers.get(&server.name).unwrap_or(server).clone())
    }

    /// A grant that holds code which runs outside the sandbox, and which cannot be masked, is asked about by itself.
    async fn accepts_unmasked(&self, server: &Server) -> Result<bool> {
        let mut places = self.host.unmasked(&server.settings).await.unwrap_or_default();
        // In a folder that is neither a project nor the home, nothing would run such a file.
        let is_in_use = |place: &Path| {
            place.exists()
                || place.parent() == Some(&self.places.home)
                || place.ancestors().skip(1).take(2).any(|folder| folder.join(".git").exists())
        };
        places.retain(|place| is_in_use(place));
        places.sort_by_key(|place| !place.exists());
        let Some(first) = places.first() else { return Ok(true) };
        out!(
            "  {} its write grants cover {} and {} more such places, which run code outside the sandbox and cannot be masked here.\n  \
             Toolweir refuses calls that name them and reports any change, but the server itself could write them.",
            warn("note:"),
            visible(&first.to_string_lossy()),
            places.len() - 1
        );
        Ok(self.mode != Mode::Interactive || confirm("Grant that all the same?")?)
    }

    /// The dangerous combinations that these servers, which are new or have new grants, take part in.
    pub(super) fn show_triples(&self, news: &[&String]) -> Result<()> {
        let is_news = |triple: &Triple| news.iter().any(|name| triple.exit == **name || triple.private.contains(*name));
        for triple in triples(&self.places.catalog()?).into_iter().filter(is_news) {
            out!("{} {}\n  {}", warn("note:"), visible(&triple.description()), dim(visible(&triple.remedy())));
        }
        Ok(())
    }

    pub(super) fn follow_up(&self, server: &Server, survey: &Survey) -> Result<()> {
        let name = bold(visible(&server.name));
        for event in &survey.events {
            let host = match event {
                Event::HostRefused(host) if !server.settings.is_blocked_quietly(host) => host,
                _ => continue,
            };
            if self.mode != Mode::Interactive {
                out!("{name}: it was kept from reaching {host}. If it should reach that, add it to its `sandbox.net`.");
            } else if confirm(&format!("{name} was kept from reaching {host}. Grant that?"))? {
                edit::grant_host(self.places, &server.name, host)?;
            }
        }
        let offer = server.settings.builtin.as_ref().and_then(|profile| profile.offer.as_ref());
        let Some(offer) = offer
            .filter(|offer| survey.offer.is_ok() && (!offer.needs_loopback_only || server.settings.is_loopback_only()))
        else {
            return Ok(());
        };
        let (config, tools) =
            (self.places.read_config()?, offer.tools.iter().map(|tool| format!("{}/{tool}", server.name)));
        let untaken: Vec<_> =
            tools.filter(|tool| !config.rules.iter().any(|rule| rule.get_ref().tool.text == *tool)).collect();
        let is_news = server.standing != Standing::Approved && self.mode != Mode::Check;
        if untaken.is_empty() || !(is_news || self.answers.take_offers) {
            return Ok(());
        }
        out!("{name}: an offer: {}", offer.summary);
        if self.answers.take_offers || (self.mode == Mode::Interactive && confirm("Add these rules to the config?")?) {
            untaken.iter().try_for_each(|tool| edit::add_rule(self.places, tool, Some(&offer.when), &["*".into()]))?;
        } else if self.mode != Mode::Interactive {
            out!("  {}", dim("To take it: toolweir review --yes --take-offers"));
        }
        Ok(())
    }
}

/// The paths and hosts that an unknown server's arguments and variables name, and that it has no grant for.
fn proposals(settings: &ServerConfig) -> Vec<(&'static str, String)> {
    let arguments = settings.args.iter().map(|argument| {
        argument.split_once('=').filter(|_| argument.starts_with('-')).map_or(argument.as_str(), |(_, value)| value)
    });
    let values = arguments.chain(settings.env.values().map(String::as_str)).filter(|_| settings.builtin.is_none());
    let mut found: Vec<_> = values
        .filter_map(|value| {
            let expanded = toolweir_sandbox::expand(value).ok()?;
            if expanded.contains("://") {
                return hosts::of_address(&expanded)
                    .filter(|host| !settings.hosts().any(|known| known == host))
                    .map(|host| ("net", host));
            }
            let path = toolweir_sandbox::absolute(&expanded, &std::env::current_dir().ok()?);
            let is_granted = settings
                .sandbox
                .paths()
                .any(|grant| path.starts_with(toolweir_sandbox::absolute(grant, Path::new("/"))));
            let is_data = expanded.starts_with(['/', '~', '.'])
                && path.exists()
                && !toolweir_sandbox::is_source(&path)
                && path.parent().is_some();
            (is_data && !is_granted)
                .then(|| ("read", if value.starts_with('.') { path.display().to_string() } else { value.into() }))
        })
        .collect();
    found.dedup();
    found
}
