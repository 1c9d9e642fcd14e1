//! The bearer tokens of `toolweir serve`.

use crate::{State, StoreError, random_hex};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    pub name: String,
    pub secret: String,
    /// Empty means every server.
    pub servers: Vec<String>,
}

impl Token {
    pub const DEFAULT: &str = "default";

    /// The secret scanner knows this shape, so no result can carry one to a model.
    pub fn fresh_secret() -> String {
        format!("twr_{}", random_hex(32))
    }
}

impl State {
    /// Returns whether the name was free.
    pub fn add_token(&self, name: &str, servers: &[String]) -> Result<bool, StoreError> {
        let (secret, servers) = (Token::fresh_secret(), serde_json::json!(servers).to_string());
        Ok(self.database.execute("INSERT OR IGNORE INTO tokens VALUES (?1, ?2, ?3)", [name, &secret, &servers])? > 0)
    }

    /// Returns whether there was one.
    pub fn revoke_token(&self, name: &str) -> Result<bool, StoreError> {
        Ok(self.database.execute("DELETE FROM tokens WHERE name = ?1", [name])? > 0)
    }

    pub fn tokens(&self) -> Result<Vec<Token>, StoreError> {
        let mut select = self.database.prepare_cached("SELECT name, secret, servers FROM tokens ORDER BY name")?;
        let tokens = select.query_map([], |row| {
            let servers = serde_json::from_str(&row.get::<_, String>(2)?).map_err(|_| rusqlite::Error::InvalidQuery)?;
            Ok(Token { name: row.get(0)?, secret: row.get(1)?, servers })
        })?;
        Ok(tokens.collect::<Result<_, _>>()?)
    }
}
