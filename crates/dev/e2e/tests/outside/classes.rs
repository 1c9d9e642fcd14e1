//! The classes that review proposes for tools that no profile knows.

use toolweir_e2e::{assert_has, assert_lacks};

use crate::*;

fn unmarked(name: &str, description: &str, properties: Value) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}})
}

fn database(lab: &Lab) -> Mock {
    let (text, choices) = (json!({"type": "string"}), ["list", "set", "use", "find_replace", "list_run_jobs"]);
    let mut context =
        unmarked("context", "Manages contexts.", json!({"operation": {"enum": choices, "default": "list"}}));
    context["annotations"] = json!({"readOnlyHint": true});
    let tools = [
        unmarked("hget", "Get the value of a field.", json!({})),
        unmarked("lpop", "Remove and return the first element.", json!({})),
        unmarked("execute_sql", "Executes SQL.", json!({"sql": text})),
        context,
    ];
    lab.mock("db", json!({"tools": tools}), "")
}

#[test]
fn enter_at_review_lets_reads_run_and_keeps_each_write_asking() {
    let lab = Lab::new();
    let mock = database(&lab);
    assert_has!(lab.type_into(&["review"], "\n\n").exits(0).output, "as their arguments say");

    let mut client = lab.client();
    passes(&mut client, "hget", json!({}));
    passes(&mut client, "execute_sql", json!({"sql": "SELECT * FROM orders"}));
    passes(&mut client, "context", json!({"operation": "list"}));
    passes(&mut client, "context", json!({"operation": "list_run_jobs"}));
    passes(&mut client, "context", json!({}));
    refused(&mut client, "lpop", json!({}));
    refused(&mut client, "execute_sql", json!({}));
    refused(&mut client, "execute_sql", json!({"sql": "DELETE FROM orders"}));
    for operation in ["set", "use", "find_replace"] {
        refused(&mut client, "context", json!({"operation": operation}));
    }
    assert_eq!(mock.received("tools/call").len(), 5);

    let explained = |arguments: &str| lab.run(&["explain", "db/context", arguments]).stdout;
    assert_has!(explained(r#"{"operation": "set"}"#), "because of its `operation`");
    assert_lacks!(explained(r#"{"operation": "list"}"#), "because of");
}

#[test]
fn a_read_is_not_kept_once_the_argument_that_was_checked_has_another_name() {
    let lab = Lab::new();
    let mock = database(&lab);
    lab.approve();
    mock.edit(|script| script["tools"][2]["inputSchema"]["properties"] = json!({"text": {"type": "string"}}));
    lab.run(&["review", "--yes"]).exits(0);
    let mut client = lab.client();
    refused(&mut client, "execute_sql", json!({"text": "DROP TABLE orders"}));
    passes(&mut client, "hget", json!({}));
}
