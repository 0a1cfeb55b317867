//! Giving a result again, whole. The ledger has most of them, and this table has those that it cuts
//! or that have content blocks.

use rusqlite::{OptionalExtension, params};

use super::{Result, Store, cut};
use crate::protocol::{Json, Output};

impl Store {
    /// Call it before the result is recorded. The oldest results make room.
    pub async fn keep_result(&self, invocation_id: &str, output: Output) -> Result<()> {
        let limits = self.database().limits;
        let Output { value, content, .. } = output;
        let is_small = value.text().len() <= limits.stored_value_bytes;
        if is_small && content.is_none() && !cut::may_have_mark(&value) {
            return Ok(());
        }
        let bytes = value.text().len() + content.as_ref().map_or(0, |blocks| blocks.text().len());
        let (id, fits) = (invocation_id.to_owned(), bytes <= limits.result_bytes);
        let (bytes, value, content) =
            if fits { (bytes, Some(value), content) } else { (0, None, None) };
        let most = i64::try_from(limits.result_bytes).unwrap_or(i64::MAX);
        self.database()
            .write(bytes, move |transaction| {
                let sql = transaction.sql;
                let texts = [&content, &value].map(|json| json.as_ref().map(Json::text));
                let added = sql
                    .prepare_cached("INSERT OR IGNORE INTO results VALUES (?,?,?,?)")?
                    .execute(params![id, bytes as i64, texts[0], texts[1]])?;
                let mut count = sql.prepare_cached(
                    "UPDATE totals SET result_bytes = result_bytes + ? RETURNING result_bytes",
                )?;
                let mut total: i64 = count.query_row([(added * bytes) as i64], |row| row.get(0))?;
                while total > most {
                    let (oldest, freed): (i64, i64) = sql.query_row(
                        "SELECT rowid, bytes FROM results WHERE (bytes > 0) = 1 ORDER BY rowid",
                        [],
                        |row| Ok((row.get(0)?, row.get(1)?)),
                    )?;
                    sql.execute(
                        "UPDATE results SET bytes = 0, content = NULL, value = NULL WHERE rowid = ?",
                        [oldest],
                    )?;
                    total = count.query_row([-freed], |row| row.get(0))?;
                }
                Ok(())
            })
            .await
    }

    /// The result that the ledger has as `recorded`. `None` if only a part of it is left.
    pub async fn whole_result(
        &self,
        invocation_id: &str,
        recorded: Json,
    ) -> Result<Option<Output>> {
        let id = invocation_id.to_owned();
        self.database()
            .read(move |sql| {
                let mut find =
                    sql.prepare_cached("SELECT value, content FROM results WHERE invocation = ?")?;
                let kept: Option<(Option<String>, Option<String>)> =
                    find.query_row([id], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
                Ok(match kept {
                    None if cut::may_have_mark(&recorded) => None,
                    None => Some(Output::of(recorded)),
                    Some((None, _)) => None,
                    Some((Some(value), content)) => Some(Output {
                        content: content.as_deref().map(serde_json::from_str).transpose()?,
                        ..Output::of(serde_json::from_str(&value)?)
                    }),
                })
            })
            .await
    }
}
