//! CEL conditions on a call's arguments, with helpers for paths, URLs and SQL.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use cel::extractors::This;
use cel::{Context, Env, ExecutionError, Program, RuntimeOptions, Value};
use serde::Deserialize;
use toml::Spanned;
use toolweir_wire::{Json, Kind};

use crate::config::ServerConfig;
use crate::hosts::{is_host, of_web_url as web_host};
use crate::{Paths, sql};

const MAX_ITERATIONS: u64 = 100_000;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

/// A `when` in the config. It is compiled on first use, so that a profile's conditions add nothing to a launch.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "Spanned<String>")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(!from, with = "String", description = "A condition in CEL."))]
pub struct Condition {
    pub text: String,
    pub(crate) offset: usize,
    program: Arc<OnceLock<Result<Program, ConditionError>>>,
}

/// Why a condition is neither true nor false for a call.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ConditionError {
    /// The user's condition is wrong, whatever the call.
    #[error("this is not valid CEL, the language of `when` conditions: {0}")]
    Syntax(String),
    #[error("it gives a value other than true or false")]
    NotBoolean,
    /// The call does not fit the condition, as when an argument is missing. The words may quote the arguments.
    #[error("{0}")]
    Evaluation(String),
}

impl From<Spanned<String>> for Condition {
    fn from(text: Spanned<String>) -> Self {
        Self { offset: text.span().start, text: text.into_inner(), program: Arc::default() }
    }
}

impl Condition {
    pub(crate) fn program(&self) -> Result<&Program, &ConditionError> {
        let compile = || {
            ENV.compile(&self.text).map_err(|errors| {
                ConditionError::Syntax(errors.errors.first().map(|error| error.msg.clone()).unwrap_or_default())
            })
        };
        self.program.get_or_init(compile).as_ref()
    }
}

/// Evaluates conditions against one call, and prepares nothing until the first needs it.
pub(crate) struct Evaluator<'a> {
    arguments: Json<'a>,
    server: &'a ServerConfig,
    paths: &'a Paths,
    context: OnceCell<Context<'static, 'static>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(arguments: Json<'a>, server: &'a ServerConfig, paths: &'a Paths) -> Self {
        Self { arguments, server, paths, context: OnceCell::new() }
    }

    /// `None` when the condition cannot be evaluated for this call.
    pub fn holds(&self, condition: &Condition) -> Option<bool> {
        if let Ok(Value::Bool(holds)) = self.execute(condition.program().ok()?) { Some(holds) } else { None }
    }

    /// Whether an `allow` rule with this condition applies. Earlier versions of review wrote some conditions that let
    /// through more than they claimed to, so for those the profile's correction must hold too.
    pub fn allows(&self, condition: &Condition) -> bool {
        let earlier = self.server.builtin.iter().flat_map(|profile| &profile.earlier_offer);
        let needed = earlier.filter(|offer| offer.when == condition.text).map(|offer| &offer.needs);
        needed.chain([condition]).all(|condition| self.holds(condition) == Some(true))
    }

    /// Like `holds`, but says why a condition cannot be evaluated.
    pub fn evaluate(&self, condition: &Condition) -> Result<bool, ConditionError> {
        let program = condition.program().map_err(Clone::clone)?;
        match self.execute(program).map_err(|error| ConditionError::Evaluation(error.to_string()))? {
            Value::Bool(holds) => Ok(holds),
            _ => Err(ConditionError::NotBoolean),
        }
    }

    fn execute(&self, program: &Program) -> Result<Value, ExecutionError> {
        program.execute(self.context.get_or_init(|| self.prepare()))
    }

    fn prepare(&self) -> Context<'static, 'static> {
        type Text = Arc<String>;
        let mut context = Context::with_env(ENV.clone());
        context.add_variable_from_value("args", to_cel(self.arguments));
        context.add_variable_from_value(
            "sandbox",
            HashMap::from([("loopbackOnly", Value::Bool(self.server.is_loopback_only()))]),
        );
        let (under, real) = (self.paths.clone(), self.paths.clone());
        let added = [
            context.add_function("isUnder", move |This(path): This<Text>, folder: Text| {
                unambiguous(under.real(&path).zip(under.real(&folder)).map(|(path, folder)| path.starts_with(folder)))
            }),
            context.add_function("realPath", move |This(path): This<Text>| {
                unambiguous(real.real(&path).and_then(|path| Some(Arc::new(path.to_str()?.to_owned()))))
            }),
            context.add_function("host", |This(url): This<Text>| unambiguous(web_host(&url).map(Arc::new))),
            context.add_function("isOnHost", |This(url): This<Text>, pattern: Text| {
                unambiguous(web_host(&url).map(|host| is_host(&host, &pattern)))
            }),
            context.add_function("isSqlRead", |This(text): This<Text>| sql::is_read(&text)),
        ];
        assert!(added.iter().all(Result::is_ok), "the helpers' names are not CEL's own");
        context
    }
}

/// An ambiguous path or URL is an error, not `false`: a `deny` then applies, and an `allow` does not.
fn unambiguous<T>(value: Option<T>) -> Result<T, ExecutionError> {
    value.ok_or_else(|| ExecutionError::function_error("helper", "the path or URL is relative or ambiguous"))
}

fn to_cel(json: Json<'_>) -> Value {
    match json.kind() {
        Kind::Absent | Kind::Null => Value::Null,
        Kind::Bool => Value::Bool(json.is_true()),
        Kind::Number => json.as_i64().map_or_else(|| Value::Float(json.raw().parse().unwrap_or(f64::NAN)), Value::Int),
        Kind::String => json.as_str().unwrap_or_default().into_owned().into(),
        Kind::Array => json.items().map(to_cel).collect::<Vec<_>>().into(),
        Kind::Object => {
            let members =
                json.members().map(|(key, value)| (key.as_str().unwrap_or_default().into_owned(), to_cel(value)));
            members.collect::<HashMap<_, _>>().into()
        }
    }
}
