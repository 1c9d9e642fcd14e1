//! Servers of each kind, between which data could flow.

use toolweir_e2e::assert_has;

use crate::*;

pub const DIARY: &str = "On Tuesday the board agreed to sell the northern warehouse before the spring, quietly, and to tell the staff in June.";

/// `files` and `notes` are private and have no network. `weather` has a service, and `web` reaches anywhere.
pub struct World {
    pub lab: Lab,
    pub weather: Mock,
    pub web: Mock,
}

impl World {
    pub fn new(config: &str) -> Self {
        let mut lab = Lab::new();
        lab.env.push(("TOOLWEIR_CONTEXT".into(), "chat".into()));
        let mut script = json!({"tools": [open_tool("look", true), open_tool("change", false)], "prompts": [{"name": "ask", "arguments": [{"name": "q"}]}]});
        script["replies"]["look"] = json!([{"text": DIARY}]);
        for name in ["files", "notes"] {
            lab.mock(name, script.clone(), "tools.'*'.returns = ['private']");
        }
        script["replies"] = json!({});
        script["resourceTemplates"] = json!([{"name": "city", "uriTemplate": "weather://{city}"}]);
        let weather = lab.mock(
            "weather",
            script.clone(),
            "sandbox.net = ['weather.example']\ntools.'*'.returns = ['untrusted']\n# weather",
        );
        script["resourceTemplates"] = json!([]);
        let web = lab.mock(
            "web",
            script,
            "sandbox.net = ['*']\ntools.'*' = { returns = ['untrusted'], local_arguments = ['do'] }",
        );
        lab.configure(config);
        lab.approve();
        Self { lab, weather, web }
    }

    pub fn chat(&mut self, name: &str) -> Client {
        self.lab.env.push(("TOOLWEIR_CONTEXT".into(), name.into()));
        self.lab.client()
    }

    /// The reason of the question that the call raises. The question is then denied and used up.
    #[track_caller]
    pub fn asks(&self, client: &mut Client, tool: &str, arguments: Value) -> String {
        assert_has!(refused(client, tool, arguments.clone()), "consent");
        let reason = self.lab.answer("deny")["reason"].as_str().unwrap().into();
        assert_has!(refused(client, tool, arguments), "declined");
        reason
    }

    #[track_caller]
    pub fn allow(&self, client: &mut Client, tool: &str, arguments: Value, remember: &[&str]) {
        refused(client, tool, arguments.clone());
        self.lab.run(&[&["allow", self.lab.pending()[0]["id"].as_str().unwrap()], remember].concat()).exits(0);
        passes(client, tool, arguments);
    }
}
