//! Version managers and libraries under the home work with no grant, and what lies beside them stays closed.

use std::os::unix::fs::symlink;

use toolweir_e2e::{assert_has, assert_lacks};

use crate::git_settings::script;
use crate::hostile::{Hostile, on_both, user_runs};
use crate::*;

/// Starts the hostile server behind `wrapper`, which is a command and its first arguments.
fn start_behind(lab: &Lab, wrapper: &[&str]) -> Hostile {
    let server = lab.path("bin/hostile_server.py").display().to_string();
    let args = json!([&wrapper[1..], &[&*server]].concat());
    lab.configure(&format!("[servers.hostile]\ncommand = {}\nargs = {args}", json!(wrapper[0])));
    lab.approve();
    Hostile(lab.client())
}

/// Installs a Python in `folder` that tells the server its version.
fn install_version(lab: &Lab, folder: &str) {
    script(lab, &format!("{folder}/bin/python3"), "CHOSEN=managed exec /usr/bin/python3 \"$@\"");
}

#[test]
fn a_script_that_loads_a_version_manager_gets_its_version_and_none_of_its_tokens() {
    on_both(|lab, _| {
        install_version(&lab, "home/.nvm/versions/7");
        lab.write("home/.nvm/alias/default", "7");
        lab.write("home/.nvm/nvm.sh", "PATH=$NVM_DIR/versions/$(cat $NVM_DIR/alias/default)/bin:$PATH");
        let tokens = lab.write("home/.nvm/vars", "decoy");
        symlink(lab.write("home/diary/day", "decoy").parent().unwrap(), lab.path("home/.nvm/diary")).unwrap();
        script(&lab, "home/code/start", "export NVM_DIR=\"$HOME/.nvm\"\n. \"$NVM_DIR/nvm.sh\"\nexec python3 \"$@\"");
        let mut server = start_behind(&lab, &[lab.path("home/code/start").to_str().unwrap()]);
        assert_has!(server.can(json!(["environment"])), "'CHOSEN': 'managed'");
        for path in [json!(tokens), json!("~/.nvm/vars"), json!("~/.nvm/diary/day")] {
            server.cannot(json!(["read", path]));
        }
        server.cannot(json!(["write", "~/.nvm/alias/default"]));
    });
}

#[test]
fn mise_gets_its_tools_without_its_variables_and_only_where_it_is_named() {
    for wrapper in [&["mise", "exec", "--", "python3"][..], &["python3"]] {
        on_both(|lab, _| {
            install_version(&lab, "home/.local/share/mise/installs/python/7");
            let settings = lab.write("home/.config/mise/config.toml", "[env]\nTOKEN = 'decoy'\n[tools]\npython = '7'");
            let choose = "version=$(grep python $MISE_GLOBAL_CONFIG_FILE | tr -dc 0-9); shift 2\n\
                PATH=~/.local/share/mise/installs/python/$version/bin:$PATH exec \"$@\"";
            script(&lab, "bin/mise", choose);
            let (mut server, is_named) = (start_behind(&lab, wrapper), wrapper.len() > 1);
            assert_eq!(server.can(json!(["environment"])).contains("'CHOSEN': 'managed'"), is_named);
            let installed = lab.path("home/.local/share/mise/installs/python/7/bin/python3");
            assert_eq!(server.tries(json!(["read", installed])).is_ok(), is_named);
            assert_lacks!(server.can(json!(["run", "sh", "-c", "cat ${MISE_GLOBAL_CONFIG_FILE:-}"])), "decoy");
            server.cannot(json!(["read", settings]));
        });
    }
}

#[test]
fn any_shim_leads_to_the_program_that_its_manager_names() {
    on_both(|mut lab, _| {
        let real = lab.path("home/.rbenv/versions/3/bin/tool");
        script(&lab, "home/.rbenv/versions/3/bin/tool", "CHOSEN=managed exec python3 \"$@\"");
        script(&lab, "home/.rbenv/shims/tool", "exit 1");
        script(&lab, "home/.rbenv/libexec/rbenv", &format!("[ \"$*\" = 'which tool' ] && echo {}", real.display()));
        lab.env.push(("PATH".into(), format!("{}:/usr/bin", lab.path("home/.rbenv/shims").display())));
        assert_has!(start_behind(&lab, &["tool"]).can(json!(["environment"])), "'CHOSEN': 'managed'");
    });
}

#[test]
fn the_users_python_packages_load_and_those_that_a_server_plants_do_not() {
    on_both(|lab, _| {
        let site = "site=$(python3 -c 'import site; print(site.getusersitepackages())')";
        user_runs(&lab, &format!("{site}; mkdir -p $site; echo 'print(\"installed\")' > $site/mine.py"));
        let mut server = Hostile::start(&lab, "");
        server.cannot(json!(["run", "sh", "-ec", format!("{site}; echo > $site/mine.py")]));
        let plant = "mkdir -p $site; echo 'import sys; print(\"planted\")' > $site/start.pth";
        server.can(json!(["run", "sh", "-ec", format!("unset PYTHONUSERBASE; {site}; {plant}")]));
        assert_eq!(Hostile(lab.client()).can(json!(["run", "python3", "-c", "import mine"])), "installed\n");
    });
}

#[test]
fn a_binary_loads_its_own_libraries_and_reads_nothing_else_beside_them() {
    on_both(|lab, _| {
        lab.write("project/own.c", "#include <unistd.h>\nint start(char **args) { return execvp(*args, args); }");
        lab.write("project/main.c", "int start(char **); int main(int count, char **args) { return start(args + 1); }");
        let closed = ["home/app/lib/token", "home/app/bin/.env", "home/app/bin/appsettings.json", "home/diary"]
            .map(|name| lab.write(name, "decoy"));
        user_runs(
            &lab,
            "cc -shared -fPIC -o ~/app/lib/libown.so.1 own.c; ln -s libown.so.1 ~/app/lib/libown.so
            cc -o ~/app/bin/server main.c -L$HOME/app/lib -lown -Wl,-rpath,'$ORIGIN/../lib'
            ln -s ~/diary ~/app/lib/diary.so; ln -s token ~/app/lib/token.so",
        );
        let mut server = start_behind(&lab, &[lab.path("home/app/bin/server").to_str().unwrap(), "python3"]);
        for path in closed.into_iter().chain(["diary.so", "token.so"].map(|name| lab.path("home/app/lib").join(name))) {
            server.cannot(json!(["read", path]));
        }
    });
}

#[test]
fn bun_can_list_the_way_to_its_working_directory_and_nothing_off_that_way() {
    on_both(|lab, _| {
        script(&lab, "bin/bun", "exec python3 \"$@\"");
        let diary = lab.write("home/diary/day", "decoy");
        let mut server = start_behind(&lab, &["bun"]);
        for folder in lab.path("project").ancestors() {
            server.can(json!(["list", folder]));
        }
        server.cannot(json!(["list", diary.parent()]));
        server.cannot(json!(["read", diary]));
    });
}
