//! Malformed definitions and results, as the official SDKs take them through the gateway.

use toolweir_e2e::{assert_has, assert_lacks, binary, python_program, repository};

use crate::*;

/// What each SDK, in each era, gets for `steps`. It fails if an SDK throws.
fn through_sdks(lab: &Lab, steps: &Value) -> Vec<Value> {
    let env = json!({"TOOLWEIR_CONFIG": lab.path("config/toolweir.toml"), "TOOLWEIR_STATE": lab.path("state")});
    let sdks = [("node".into(), "sdk_client.mjs"), (python_program("python"), "sdk_client.py")];
    let runs = sdks.iter().flat_map(|sdk| [false, true].map(|modern| (sdk, modern)));
    let results = runs.map(|((runtime, script), modern)| {
        let plan =
            json!({"command": binary("toolweir"), "args": ["run"], "env": env, "modern": modern, "steps": steps});
        let mut command = lab.program(runtime);
        let ran = Lab::finish(command.arg(repository().join("tests/real").join(script)), &plan.to_string()).exits(0);
        serde_json::from_str::<Value>(&ran.stdout).unwrap()["results"].take()
    });
    results.collect()
}

fn tool_with(name: &str, key: &str, value: Value) -> Value {
    let mut tool = open_tool(name, true);
    tool[key] = value;
    tool
}

fn call(tool: &str, arguments: Value) -> Value {
    json!(["tools/call", {"name": tool, "arguments": arguments}])
}

fn giving(structured: Value) -> Value {
    json!({"do": [{"result": {"content": [{"type": "text", "text": "21 degrees"}], "structuredContent": structured}}]})
}

#[test]
fn a_sloppy_definition_costs_no_other_tool_and_a_misfit_result_keeps_its_text() {
    let field = |schema: Value| json!({"type": "object", "properties": {"n": schema}, "additionalProperties": false});
    let tools = [
        tool_with("php", "inputSchema", json!({"type": "object", "properties": [], "required": null})),
        tool_with(
            "untyped",
            "inputSchema",
            json!({"properties": {"n": {"type": "int", "required": true}, "any": true}}),
        ),
        tool_with("scalar", "inputSchema", json!({"type": "string"})),
        json!({"name": "bare", "description": null, "title": 5, "annotations": [], "_meta": [], "outputSchema": null}),
        tool_with("hinted", "annotations", json!({"readOnlyHint": "true", "title": null})),
        tool_with("dangling", "outputSchema", field(json!({"$ref": "#/$defs/missing"}))),
        tool_with("python", "outputSchema", field(json!({"pattern": "(?P<n>a)"}))),
        tool_with("closed", "outputSchema", field(json!({"type": "integer"}))),
    ];
    let prompts =
        json!([{"name": "a", "arguments": null}, {"name": "b", "arguments": [{"name": "c", "required": "no"}]}]);
    let lab = Lab::new();
    let script = json!({"tools": tools, "prompts": prompts, "resourceTemplates": [{"uriTemplate": "a://{b}", "mimeType": null}]});
    let sloppy = lab.mock("s", script, "accepts = ['*']");
    lab.mock("other", json!({"tools": [open_tool("look", true)]}), "accepts = ['*']");
    let review = lab.approve().stdout;
    assert_eq!(review.matches("will be refused").count(), 1, "{review}");
    assert_has!(review, "will not be checked");
    let steps = json!([
        ["tools/list", {}],
        ["prompts/list", {}],
        ["resources/templates/list", {}],
        call("other__look", json!({})),
        call("s__php", json!({})),
        call("s__untyped", json!({"n": 1})),
        call("s__dangling", giving(json!({"n": 21}))),
        call("s__closed", giving(json!({"n": 21, "unit": "C"}))),
        call("s__closed", giving(json!({"n": "POISON"}))),
        call("s__untyped", json!({"n": "1"})),
        call("s__scalar", json!({})),
    ]);
    for results in through_sdks(&lab, &steps) {
        let count = |step: usize, key: &str| results[step][key].as_array().unwrap().len();
        assert_eq!([count(0, "tools"), count(1, "prompts"), count(2, "resourceTemplates")], [9, 2, 1]);
        for step in 3..=10 {
            assert_eq!(results[step]["isError"] == true, step > 7, "{}", results[step]);
        }
        for step in 6..=8 {
            assert_eq!(results[step]["content"][0]["text"], "21 degrees");
        }
        assert_eq!([&results[6]["structuredContent"], &results[7]["structuredContent"]], [&json!({"n": 21}); 2]);
        assert_has!(results[7]["content"][1], "without `unit`");
        assert_has!(results[8]["content"][1], "do not repeat", "`n` is not of type");
        assert_lacks!(results[8], "POISON");
        assert_has!(results[9], "`n` is not of type");
        assert_has!(results[10], "does not describe an object");
    }
    assert_eq!(sloppy.calls(), 4 * 5);
    lab.run(&["review", "--check"]).exits(0);
}

#[test]
fn the_notice_about_an_extra_field_shows_no_secret() {
    let (lab, token) = (Lab::new(), format!("ghp_{}", "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"));
    let closed = json!({"type": "object", "properties": {"n": {}}, "additionalProperties": false});
    lab.mock("m", json!({"tools": [tool_with("look", "outputSchema", closed)]}), "");
    lab.approve();
    let response = lab.client().call("look", giving(json!({"n": 1, &token: 2}))).unwrap();
    assert_has!(response, "21 degrees", "without `TOOLWEIR_SECRET_");
    assert_lacks!(response, token);
}
