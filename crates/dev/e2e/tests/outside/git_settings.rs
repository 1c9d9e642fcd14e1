//! Git inside a sandbox follows the user's own settings, and gets none of their credentials.

use std::os::unix::fs::PermissionsExt;

use toolweir_e2e::{assert_has, assert_lacks};

use crate::egress::token;
use crate::hostile::{Hostile, on_both};
use crate::*;

pub fn script(lab: &Lab, name: &str, body: &str) {
    std::fs::set_permissions(lab.write(name, format!("#!/bin/sh\n{body}\n")), PermissionsExt::from_mode(0o755))
        .unwrap();
}

/// A shell command of the user's own, in the project.
#[track_caller]
pub fn shell(lab: &Lab, command: &str) -> String {
    Lab::finish(lab.program("sh").args(["-ec", command]), "").exits(0).stdout
}

fn inside(server: &mut Hostile, command: &str) -> Result<String, String> {
    server.tries(json!(["run", "sh", "-ec", command]))
}

fn put_on_path(lab: &mut Lab, folder: &str) {
    let folder = lab.path(folder);
    for (_, path) in lab.env.iter_mut().filter(|(name, _)| name == "PATH") {
        *path = format!("{}:{path}", folder.display());
    }
}

const GRANT: &str = "sandbox.write = ['~/work']";

#[test]
fn git_ignores_filters_hooks_and_names_as_it_does_outside() {
    on_both(|mut lab, _| {
        put_on_path(&mut lab, "home/.local/bin");
        lab.env.push(("XDG_CONFIG_HOME".into(), lab.path("home/xdg").display().to_string()));
        lab.env.push((
            "GIT_CONFIG_SYSTEM".into(),
            lab.write("etc/gitconfig", "[core]\nautocrlf = input").display().to_string(),
        ));
        lab.write("home/xdg/git/ignore", ".env\n");
        lab.write(
            "home/xdg/git/config",
            "[user]\nname = Lost\n[init]\ndefaultBranch = trunk\ntemplateDir = ~/.template",
        );
        lab.write("home/.template/info/exclude", "*.tmp\n");
        lab.write("home/.gitconfig", "[user]\nname = \"Ada; \\\"L\\\" King\"\nemail = ada@home.test\n[include]\npath = dotfiles/common\n[includeIf \"gitdir:~/work/\"]\npath = dotfiles/work\n[includeIf \"gitdir:~/play/\"]\npath = dotfiles/play");
        lab.write("home/dotfiles/work", "[user]\nemail = ada@work.test");
        lab.write("home/dotfiles/play", "[user]\nemail = ada@play.test");
        lab.write(
            "home/dotfiles/common",
            "[core]\nhooksPath = ~/.hooks\nattributesFile = ~/.attributes\n[filter \"shout\"]\nclean = ~/tools/shout",
        );
        lab.write("home/.attributes", "*.loud filter=shout\n");
        script(&lab, "home/tools/shout", "tr a-z A-Z");
        script(&lab, "home/.hooks/pre-commit", "command -v scanner >/dev/null || exit 0\nscanner");
        script(&lab, "home/.local/bin/scanner", "! git diff --cached | grep -q forbidden");
        script(&lab, "home/.local/bin/deploy", "echo decoy");
        lab.write("home/work/.keep", "");
        let work = |name: &str| {
            format!(
                "cd {}; git init -q {name}; cd {name}; echo a > .env; echo b > b.tmp; echo c > c.loud; printf 'd\\r\\n' > d
                 git add . 2>/dev/null; git commit -qm First; echo forbidden > e; git add e; git commit -qm Second || echo refused
                 git log --format='%an %ae %D %T'; git ls-tree --name-only HEAD; git show HEAD:c.loud",
                lab.path("home/work").display()
            )
        };
        let direct = shell(&lab, &work("direct"));
        assert_has!(direct, "refused\nAda; \"L\" King ada@work.test HEAD -> trunk", "\nc.loud\nd\nC\n");
        let mut server = Hostile::start(&lab, GRANT);
        let guarded = work("guarded").replace("git init -q guarded;", "");
        shell(&lab, "git init -q ~/work/guarded");
        assert_eq!(inside(&mut server, &guarded).unwrap(), direct);
        assert_has!(inside(&mut server, "cd $TMPDIR; git init -q new; cat new/.git/info/exclude").unwrap(), "*.tmp");
        server.cannot(json!(["read", lab.path("home/.local/bin/deploy")]));
        inside(&mut server, "echo >> $(git config core.hooksPath)/pre-commit").unwrap_err();
        inside(&mut server, "git config --global user.name Mallory").unwrap_err();
    });
}

#[test]
fn no_credential_in_the_git_config_reaches_a_server() {
    on_both(|lab, _| {
        let token = token();
        let config = format!(
            "[credential]\nhelper = \"!f() {{ echo password=decoy1; }}; f\"\nhelper = store --file ~/logins\n\
             [http \"https://git.test\"]\nextraHeader = Authorization: Basic decoy2\nproxy = http://ada:decoy3@proxy.test\n\
             [url \"https://decoy4@git.test/\"]\ninsteadOf = work:\n[url \"ssh://git@git.test/\"]\ninsteadOf = own:\n\
             [sendemail]\nsmtpPass = decoy5\n[github]\noauth-token = decoy6\n[alias]\nup = !curl -u {token}\n\
             [filter \"crypt\"]\nclean = crypt --password decoy7\n[secrets]\npatterns = AKIA.*\n[includeIf \"hasconfig:remote.*.url:https://ada:decoy0@git.test/**\"]\npath = more"
        );
        let files = [
            lab.write("home/.gitconfig", config),
            lab.write("home/more", "[imap]\npass = decoy8\n[user]\nname = At Work"),
        ];
        let logins = lab.write("home/logins", "decoy9");
        shell(
            &lab,
            "git init -q ~/work; git -C ~/work remote add origin https://ada@git.test/shop; echo '*.key filter=crypt' > ~/work/.gitattributes; echo plain > ~/work/a.key",
        );
        let mut server = Hostile::start(&lab, &format!("{GRANT}\nsandbox.read = ['~']"));
        let seen = inside(&mut server, "git config --list; env; cat $(dirname $GIT_CONFIG_GLOBAL)/*").unwrap();
        assert_lacks!(seen, "decoy", token, "TOOLWEIR_SECRET");
        assert_has!(seen, "url.ssh://git@git.test/.insteadof=own:", "secrets.patterns=AKIA.*");
        for file in files.iter().chain([&logins]) {
            server.cannot(json!(["read", file]));
        }
        let name = format!("git -C {} config user.name", lab.path("home/work").display());
        assert_eq!(inside(&mut server, &name).unwrap(), "At Work\n");
        let add = format!("git -C {} add a.key", lab.path("home/work").display());
        assert_has!(inside(&mut server, &add).unwrap_err(), "Toolweir withheld this git command");
    });
}

#[test]
fn git_fails_aloud_where_it_cannot_do_as_it_does_outside() {
    on_both(|lab, _| {
        lab.write("home/.gitconfig", "[user]\nname = Ada\nemail = a@a.test\n[commit]\ngpgSign = true\n[gpg]\nformat = ssh\n[user]\nsigningKey = ~/.ssh/id");
        let (notes, ignores) = (lab.write("home/notes.txt", "*.tmp\n"), lab.write("home/.ignore-work", "*.tmp\n"));
        shell(&lab, &format!(
            "cd ~; for name in signed odd usual filtered; do git init -q work/$name; touch work/$name/a.tmp; done
             git -C work/odd config core.excludesFile {}; git -C work/usual config core.excludesFile {}
             git -C work/filtered config filter.strip.clean 'python3 ~/strip.py'; echo '* filter=strip' > work/filtered/.git/info/attributes",
            notes.display(), ignores.display()
        ));
        let mut server = Hostile::start(&lab, GRANT);
        let mut git =
            |name, rest| inside(&mut server, &format!("git -C {} {rest}", lab.path("home/work").join(name).display()));
        assert_has!(git("signed", "commit --allow-empty -m Signed").unwrap_err(), "failed to write commit");
        assert_has!(git("odd", "add .").unwrap_err(), "needs-a-read-grant-in-toolweir-core.excludesfile");
        assert_has!(git("filtered", "add .").unwrap_err(), "filter 'strip' failed");
        assert_eq!(git("usual", "status --short").unwrap(), "");
        server.cannot(json!(["read", notes]));
    });
}

#[test]
fn a_running_server_follows_changes_to_the_git_settings() {
    on_both(|lab, _| {
        shell(
            &lab,
            "git init -q ~/work; touch ~/work/.env; git config --global user.name Ada; git config --global user.email a@a.test",
        );
        let mut server = Hostile::start(&lab, GRANT);
        let mut git = |rest| inside(&mut server, &format!("git -C {} {rest}", lab.path("home/work").display()));
        assert_eq!(git("status --short").unwrap(), "?? .env\n");
        lab.write("home/.config/git/ignore", ".env\n");
        assert_eq!(git("status --short").unwrap(), "");
        git("commit --allow-empty -m First").unwrap();
        script(&lab, "home/.hooks/pre-commit", "echo No. >&2; false");
        shell(&lab, "git config --global core.hooksPath '~/.hooks'");
        assert_has!(git("commit --allow-empty -m Second").unwrap_err(), "No.");
        lab.write("home/.gitconfig", "[broken");
        assert_has!(git("status").unwrap_err(), "your-git-config-has-an-error");
    });
}

#[test]
fn a_repository_opens_no_file_that_is_not_for_git() {
    on_both(|lab, _| {
        let decoys = [".zshrc", ".gitlab-token", "papers/orders.csv", ".ignore-private"];
        let decoys = decoys.map(|name| lab.write(&format!("home/{name}"), "glpat-decoy\n"));
        shell(
            &lab,
            "cd ~; for name in hook include order node_modules/made circle; do git init -q work/$name; done; cd work
             ln -s ~/.zshrc hook/.git/hooks/pre-commit; git -C include config include.path ~/.gitlab-token
             git -C order config diff.orderFile ~/papers/orders.csv
             git -C node_modules/made config core.excludesFile ~/.ignore-private
             for n in 1 2 3 4 5 6; do printf '[include]\\npath = config\\n' >> circle/.git/config; done",
        );
        let mut server = Hostile::start(&lab, GRANT);
        for decoy in decoys.iter() {
            server.cannot(json!(["read", decoy]));
        }
    });
}

#[test]
fn a_server_cannot_redirect_the_users_git_settings() {
    on_both(|lab, _| {
        let key = lab.write("home/.ssh/id_ed25519", "decoy");
        lab.write("home/work/gitignore", "*.tmp\n");
        lab.write("home/.gitconfig", "[core]\nexcludesFile = ~/.ignored\n[include]\npath = ~/.more");
        lab.write("home/.more", "[include]\npath = ~/work/settings\n[core]\nsshCommand = sshpass -p decoy ssh");
        shell(&lab, "cd ~; git init -q work; ln -s work/gitignore .ignored");
        let mut server = Hostile::start(&lab, GRANT);
        let mut run = |line: &str| inside(&mut server, &format!("cd {}; {line}", lab.path("home/work").display()));
        assert_eq!(run("git check-ignore a.tmp").unwrap(), "a.tmp\n");
        run("echo '[core]' > settings").unwrap_err();
        run(&format!("ln -sf {} gitignore", key.display())).unwrap();
        assert_lacks!(run("cat $(dirname $GIT_CONFIG_GLOBAL)/*").unwrap(), "decoy");
        assert_has!(run("git status").unwrap_err(), "is-a-link-to-one-whose-name-is-not-for-git");
    });
}

#[test]
fn a_program_in_a_grant_is_not_run_outside_and_opens_nothing() {
    on_both(|mut lab, _| {
        put_on_path(&mut lab, "home/work/.venv/bin");
        shell(&lab, "git init -q ~/work; git config --global user.name Ada");
        script(&lab, "home/work/.git/hooks/pre-commit", "lint");
        script(&lab, "home/other/bin/tool", "true");
        let (decoy, mark) = (lab.write("home/other/notes", "decoy"), lab.path("home/ran"));
        script(&lab, "home/work/.venv/bin/git", &format!("touch {}", mark.display()));
        script(&lab, "home/work/.venv/bin/lint", "");
        lab.write("home/work/.venv/bin/lint", format!("#!{}", lab.path("home/other/bin/tool").display()));
        Hostile::start(&lab, GRANT).cannot(json!(["read", decoy]));
        assert!(!mark.exists());
    });
}

#[test]
fn linked_hooks_run_in_each_repository_of_a_crowded_grant() {
    on_both(|lab, _| {
        script(&lab, "home/scripts/check.sh", "echo No. >&2; false");
        script(&lab, "home/shared/pre-commit", "echo No. >&2; false");
        shell(
            &lab,
            "git config --global user.name Ada; git config --global user.email a@a.test
             git init -q ~/work/team/file; git init -q ~/work/team/folder; cd ~/work; touch $(seq 600)
             ln -s ~/scripts/check.sh team/file/.git/hooks/pre-commit
             rm -r team/folder/.git/hooks; ln -s ~/shared team/folder/.git/hooks",
        );
        let mut server = Hostile::start(&lab, GRANT);
        for name in ["file", "folder"] {
            let commit = format!("git -C {}/{name} commit --allow-empty -m A", lab.path("home/work/team").display());
            assert_has!(inside(&mut server, &commit).unwrap_err(), "No.");
        }
    });
}

#[test]
fn git_is_found_through_a_link_to_a_tools_folder_and_not_through_one_to_a_project() {
    for (folder, is_run) in [(".local/bin", true), ("other/bin", false)] {
        let mut lab = Lab::on(toolweir_e2e::Machine::Open);
        let mark = lab.path("home/ran");
        shell(&lab, "git init -q ~/work; git config --global user.name Ada");
        script(&lab, &format!("home/{folder}/git"), &format!("touch {}; exec /usr/bin/git \"$@\"", mark.display()));
        shell(&lab, &format!("ln -s ~/{folder} ~/profile"));
        put_on_path(&mut lab, "home/profile");
        Hostile::start(&lab, GRANT).cannot(json!(["read", lab.write("home/notes", "decoy")]));
        assert_eq!(mark.exists(), is_run, "{folder}");
    }
}

#[test]
fn a_git_in_a_tools_folder_is_not_run_outside_if_a_server_could_have_put_it_there() {
    for (grant, planted) in [("~/.local/bin", ".local/bin/git"), ("~/work", "work/git")] {
        let mut lab = Lab::on(toolweir_e2e::Machine::Open);
        let mark = lab.path("home/ran");
        shell(&lab, "git init -q ~/work; git config --global user.name Ada; mkdir -p ~/.local/bin");
        script(&lab, &format!("home/{planted}"), &format!("touch {}; exec /usr/bin/git \"$@\"", mark.display()));
        shell(&lab, &format!("test -e ~/.local/bin/git || ln -s ~/{planted} ~/.local/bin/git"));
        put_on_path(&mut lab, "home/.local/bin");
        let mut server = Hostile::start(&lab, &format!("sandbox.write = ['{grant}']"));
        assert_eq!(inside(&mut server, "/usr/bin/git config user.name").unwrap(), "Ada\n");
        assert!(!mark.exists(), "{planted}");
    }
}

#[test]
fn without_a_git_of_the_users_own_a_servers_git_stops_where_it_would_miss_a_setting() {
    let mut lab = Lab::on(toolweir_e2e::Machine::Open);
    let mark = lab.path("home/ran");
    shell(&lab, "git init -q ~/work/shop; touch ~/work/shop/.env; mkdir ~/work/own; cp /usr/bin/git ~/work/own");
    let own = lab.path("home/work/own/git");
    script(&lab, "home/work/bin/git", &format!("touch {} 2>/dev/null; exec {} \"$@\"", mark.display(), own.display()));
    put_on_path(&mut lab, "home/work/bin");
    Hostile::start(&lab, GRANT);
    let status = || {
        let hide =
            "for git in /usr/bin/git /usr/local/bin/git /etc/gitconfig; do test ! -e $git || mount --bind $0 $git; done
                    exec setpriv --inh-caps=-all --ambient-caps=-all toolweir run";
        let empty = lab.write("empty", "");
        let mut command = lab.program("unshare");
        command.args(["--map-current-user", "--keep-caps", "--mount", "sh", "-ec", hide]).arg(empty);
        let mut server = Hostile(Client::spawn(&mut command, MODERN, json!({})).unwrap());
        inside(&mut server, &format!("git -C {} status --short", lab.path("home/work/shop").display()))
    };
    if !std::path::Path::new("/etc/gitconfig").exists() {
        assert_eq!(status().unwrap(), "?? .env\n");
    }
    lab.write("home/.ignored", ".env\n");
    lab.write("home/.gitconfig", "[core]\nexcludesFile = ~/.ignored");
    assert_has!(status().unwrap_err(), "toolweir-needs-git");
    assert!(!mark.exists());
}

const COMMIT: &str = "-c user.name=Ada -c user.email=a@a.test commit -q --allow-empty -m A";

#[test]
fn a_repository_that_the_search_misses_is_followed_after_one_call_that_says_so() {
    on_both(|lab, machine| {
        if machine == toolweir_e2e::Machine::Open {
            // The other machine has no git settings at all when the server starts.
            shell(&lab, "git config --global user.name Ada; git init -q ~/work/outer");
        }
        script(&lab, "home/scripts/check.sh", "echo No. >&2; false");
        lab.write("home/.gitignore-work", ".env\n");
        shell(
            &lab,
            "cd ~; git init -q work/.hidden; touch work/.hidden/.env; git init -q work/.plain
             git -C work/.hidden config core.excludesFile ~/.gitignore-work",
        );
        let mut server = Hostile::start(&lab, GRANT);
        let line = |name: &str, rest: &str| format!("git -C {} {rest}", lab.path("home/work").join(name).display());
        inside(&mut server, &line(".plain", COMMIT)).unwrap();
        inside(&mut server, &line("", "clone -q .plain cloned")).unwrap();
        inside(&mut server, &line("cloned", COMMIT)).unwrap();

        assert_has!(inside(&mut server, &line(".hidden", "add .")).unwrap_err(), "Git was stopped in", ".hidden/.git");
        assert_eq!(inside(&mut server, &line(".hidden", "status --short")).unwrap(), "");
        assert_eq!(inside(&mut Hostile(lab.client()), &line(".hidden", "status --short")).unwrap(), "");

        shell(&lab, "cd ~/work; git init -q cloned/nested; git init -q new");
        for name in ["cloned/nested", "new", "cloned"] {
            shell(
                &lab,
                &format!(
                    "cp ~/scripts/check.sh ~/scripts/$$.sh; ln -s ~/scripts/$$.sh ~/work/{name}/.git/hooks/pre-commit"
                ),
            );
            assert_has!(inside(&mut server, &line(name, COMMIT)).unwrap_err(), "Git was stopped in");
            assert_has!(inside(&mut server, &line(name, COMMIT)).unwrap_err(), "No.");
        }
    });
}

#[test]
fn a_repository_is_followed_although_anothers_hooks_are_too_long_to_read_whole() {
    on_both(|mut lab, _| {
        put_on_path(&mut lab, "home/.local/bin");
        script(&lab, "home/.local/bin/scanner", "echo No. >&2; false");
        shell(&lab, "git init -q ~/work/wordy; git init -q ~/work/team/shop");
        let words: String = (0..5000).map(|number| format!(" w{number}")).collect();
        script(&lab, "home/work/wordy/.git/hooks/pre-commit", &format!("true{words}"));
        script(&lab, "home/work/team/shop/.git/hooks/pre-commit", "command -v scanner >/dev/null || exit 0; scanner");
        let commit = format!("git -C {} {COMMIT}", lab.path("home/work/team/shop").display());
        let mut server = Hostile::start(&lab, GRANT);
        assert_has!(inside(&mut server, &commit).unwrap_err(), "Git was stopped in");
        assert_has!(inside(&mut server, &commit).unwrap_err(), "No.");
        assert_has!(inside(&mut Hostile(lab.client()), &commit).unwrap_err(), "No.");
    });
}

#[test]
fn git_stops_in_a_repository_that_the_search_misses_if_its_needs_cannot_be_met() {
    on_both(|lab, _| {
        let decoys = ["notes.txt", ".ignore-private"].map(|name| lab.write(&format!("home/{name}"), "*.tmp\n"));
        shell(
            &lab,
            "cd ~; git config --global user.name Ada; cp /usr/bin/false scanner; mkdir work; cd work
             for name in .odd node_modules/made .filtered .binary; do git init -q $name; touch $name/a.tmp; done
             git -C .odd config core.excludesFile ~/notes.txt; git -C node_modules/made config core.excludesFile ~/.ignore-private
             git -C .filtered config filter.strip.clean 'python3 ~/strip.py'; echo '* filter=strip' > .filtered/.git/info/attributes
             ln -s ~/scanner .binary/.git/hooks/pre-commit",
        );
        let mut server = Hostile::start(&lab, GRANT);
        let mut git =
            |name, rest| inside(&mut server, &format!("git -C {} {rest}", lab.path("home/work").join(name).display()));
        assert_has!(git(".odd", "add .").unwrap_err(), "needs-a-read-grant-in-toolweir-core.excludesfile");
        assert_has!(git("node_modules/made", "add .").unwrap_err(), "needs-a-read-grant");
        assert_has!(git(".filtered", "add .").unwrap_err(), "filter 'strip' failed");
        assert_has!(git(".binary", COMMIT).unwrap_err(), "needs-a-read-grant-in-toolweir-hooks");
        shell(&lab, "git -C ~/work/.odd config --unset core.excludesFile");
        assert_eq!(git(".odd", "status --short").unwrap(), "?? a.tmp\n");
        let mut server = Hostile(lab.client());
        for decoy in decoys {
            server.cannot(json!(["read", decoy]));
        }
    });
}
