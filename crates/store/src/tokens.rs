//! The bearer tokens of `toolweir serve`.

use rusqlite::params;

use crate::{Principal, State, StoreError, random_hex};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    pub name: String,
    pub principal: Principal,
    pub secret: String,
    /// Empty means every server.
    pub servers: Vec<String>,
}

impl Token {
    pub const DEFAULT: &str = "default";

    pub fn may_use(&self, server: &str) -> bool {
        self.servers.is_empty() || self.servers.iter().any(|name| name == server)
    }

    /// The secret scanner knows this shape, so no result can carry one to a model.
    pub fn fresh_secret() -> String {
        format!("twr_{}", random_hex(32))
    }
}

impl State {
    /// Returns whether the name was free. A context of an earlier token of that name keeps its labels.
    pub fn add_token(&self, name: &str, servers: &[String]) -> Result<bool, StoreError> {
        let (id, servers) = (random_hex(8), serde_json::json!(servers).to_string());
        let transaction = self.begin()?;
        let insert = "INSERT OR IGNORE INTO tokens (name, secret, servers, id) VALUES (?1, ?2, ?3, ?4)";
        if transaction.execute(insert, [name, &Token::fresh_secret(), &servers, &id])? == 0 {
            return Ok(false);
        }
        let update = "UPDATE contexts SET principal = ?2 WHERE name = 'token:' || ?1";
        transaction.execute(update, params![name, principal_of(name, id)])?;
        transaction.execute("DELETE FROM allowances WHERE context = 'token:' || ?1", [name])?;
        transaction.commit()?;
        Ok(true)
    }

    /// Gives a token a new secret, and keeps all that belongs to it.
    pub fn rotate_token(&self, name: &str) -> Result<(), StoreError> {
        self.database.execute("UPDATE tokens SET secret = ?2 WHERE name = ?1", [name, &Token::fresh_secret()])?;
        Ok(())
    }

    /// Deletes a token. A named one's questions and answers go with it.
    pub fn revoke_token(&self, token: &Token) -> Result<(), StoreError> {
        let transaction = self.begin()?;
        transaction.execute("DELETE FROM tokens WHERE name = ?1", [&token.name])?;
        if token.principal != Principal::Local {
            for delete in ["DELETE FROM agreements WHERE principal = ?1", "DELETE FROM questions WHERE principal = ?1"]
            {
                transaction.execute(delete, [&token.principal])?;
            }
        }
        Ok(transaction.commit()?)
    }

    pub fn token(&self, name: &str) -> Result<Token, StoreError> {
        self.tokens()?.into_iter().find(|token| token.name == name).ok_or_else(|| StoreError::NoToken(name.into()))
    }

    pub fn tokens(&self) -> Result<Vec<Token>, StoreError> {
        let mut select = self.database.prepare_cached("SELECT name, secret, servers, id FROM tokens ORDER BY name")?;
        let tokens = select.query_map([], |row| {
            let name: String = row.get(0)?;
            let servers = serde_json::from_str(&row.get::<_, String>(2)?).map_err(|_| rusqlite::Error::InvalidQuery)?;
            Ok(Token { principal: principal_of(&name, row.get(3)?), name, secret: row.get(1)?, servers })
        })?;
        Ok(tokens.collect::<Result<_, _>>()?)
    }
}

/// The default token is how the local user reaches their own gateway over HTTP.
fn principal_of(name: &str, id: String) -> Principal {
    if name == Token::DEFAULT { Principal::Local } else { Principal::Token { name: name.into(), id } }
}
