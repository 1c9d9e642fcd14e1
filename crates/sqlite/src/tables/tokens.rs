//! The table `tokens`.

use rusqlite::Row;
use toolweir_store::tokens::BearerToken;
use toolweir_store::{Principal, random_hex};

use crate::database::Database;
use crate::database::columns::{parse_column, spell_principal};
use crate::error::Result;

impl Database {
    pub fn add_token(&self, name: &str, servers: &[String]) -> Result<bool> {
        let (id, servers) = (random_hex(8), serde_json::json!(servers).to_string());
        let transaction = self.begin_write()?;
        let insert = "INSERT OR IGNORE INTO tokens (name, secret, servers, id) VALUES (?1, ?2, ?3, ?4)";
        if transaction.execute(insert, [name, &BearerToken::fresh_secret(), &servers, &id])? == 0 {
            return Ok(false);
        }
        let update = "UPDATE contexts SET principal = ?2 WHERE name = 'token:' || ?1";
        transaction.execute(update, [name, &spell_principal(&BearerToken::principal_of(name, id))])?;
        transaction.execute("DELETE FROM allowances WHERE context = 'token:' || ?1", [name])?;
        transaction.commit()?;
        Ok(true)
    }

    pub fn rotate_token(&self, name: &str) -> Result<()> {
        let update = "UPDATE tokens SET secret = ?2 WHERE name = ?1";
        self.connection.execute(update, [name, &BearerToken::fresh_secret()])?;
        Ok(())
    }

    pub fn revoke_token(&self, token: &BearerToken) -> Result<()> {
        let transaction = self.begin_write()?;
        transaction.execute("DELETE FROM tokens WHERE name = ?1", [&token.name])?;
        if token.principal != Principal::Local {
            let principal = spell_principal(&token.principal);
            transaction.execute("DELETE FROM agreements WHERE principal = ?1", [&principal])?;
            transaction.execute("DELETE FROM questions WHERE principal = ?1", [&principal])?;
        }
        Ok(transaction.commit()?)
    }

    pub fn tokens(&self) -> Result<Vec<BearerToken>> {
        let mut select =
            self.connection.prepare_cached("SELECT name, secret, servers, id FROM tokens ORDER BY name")?;
        select.query_and_then([], read_token)?.collect()
    }
}

fn read_token(row: &Row<'_>) -> Result<BearerToken> {
    let name: String = row.get(0)?;
    let servers = parse_column(row, 2, |list| serde_json::from_str(list).ok())?;
    Ok(BearerToken { principal: BearerToken::principal_of(&name, row.get(3)?), name, secret: row.get(1)?, servers })
}
