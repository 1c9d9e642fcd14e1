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
    lab.env
        .iter_mut()
        .filter(|(name, _)| name == "PATH")
        .for_each(|(_, path)| *path = format!("{}:{path}", folder.display()));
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
        files.iter().chain([&logins]).for_each(|file| drop(server.cannot(json!(["read", file]))));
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
