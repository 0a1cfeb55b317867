//! The state in PostgreSQL, for sidecars on many machines.
//!
//! A process has three connections at most: one commits, one does the small reads that calls wait
//! for, and one listens and searches the ledger. The last two are made when they are first needed.

mod address;
mod candidates;
mod connection;
mod encoding;
mod fault;
mod format;
mod import;
mod journal;
mod lease;
mod listener;
mod query;
mod queue;
mod reader;
mod rows;
mod tls;
mod verify;
mod writer;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;
use tokio_postgres::Row;
use tokio_util::task::AbortOnDropHandle;

pub use self::address::{Address, PASSWORD_VARIABLE, is_meant_as_address};
use self::connection::{Connection, Socket, get};
use self::encoding::Param;
pub use self::import::Import;
use self::lease::{DatabaseClock, SentAt};
use self::queue::Job;
use self::reader::{ENDLESS_PATIENCE, LONG_PATIENCE, Reader};
use self::writer::Writer;
use super::database::{Access, Database, Lease};
use super::model::approval::{DecisionRow, FoundApproval, OpenCount, Selection};
use super::model::audit::{Audit, Verdict};
use super::model::budget::{Account, Accounts};
use super::model::chain::{Session, Signer};
use super::model::change::{Applied, Change, KeptResult, KeyHolder};
use super::model::clock::Micros;
use super::model::credential::{Credential, Credentials};
use super::model::error::{Result, StoreError};
use super::model::filter::{Page, Search};
use super::model::pruning::{Checkpoints, Place};
use super::model::record::{Record, RunTool};
use super::model::story::Story;

const LIVE: &str = "state IN ('open', 'approved')";
const OPEN_TO_OTHERS: &str = "state = 'open' AND mode <> 'wait'";
const ASKER_IS_DEAD: &str = "(mode <> 'defer' AND NOT sidecall.is_alive(session_id))";

pub struct Postgres {
    session_id: String,
    clock: Arc<DatabaseClock>,
    /// A process that only looks has none, and no lease.
    writer: Option<Writer>,
    reader: Reader,
    listener: OnceLock<AbortOnDropHandle<()>>,
}

pub async fn has_store(address: &Arc<Address>) -> Result<bool> {
    let connection = Connection::new(address);
    let found =
        connection.within(LONG_PATIENCE, |socket| async move { format::of_store(&socket).await });
    let found = found.await.map_err(|fault| fault.explain(address))?;
    connection.close().await;
    Ok(found.is_some())
}

impl Postgres {
    pub async fn open(
        address: &Arc<Address>,
        lease: Duration,
        access: Access,
        session_id: &str,
        signer: &Signer,
    ) -> Result<Self> {
        let outage = Arc::default();
        let mut postgres = Self {
            session_id: session_id.to_owned(),
            clock: Arc::default(),
            writer: None,
            reader: Reader::new(address, Arc::clone(&outage)),
            listener: OnceLock::new(),
        };
        let clock = Arc::clone(&postgres.clock);
        if access == Access::Read {
            let read_clock = |socket: Arc<Socket>| async move {
                let (now, sent) =
                    ("SELECT sidecall.micros(clock_timestamp()) AS time", SentAt::now());
                clock.observe(get(&socket.query_one(now, &[]).await?, "time")?, sent);
                Ok(())
            };
            postgres.reader.search(LONG_PATIENCE, read_clock).await?;
            return Ok(postgres);
        }
        let start = async {
            let connection = Connection::new(address);
            let migrate =
                |socket: Arc<Socket>| async move { format::bring_up_to_date(&socket).await };
            connection.within(LONG_PATIENCE, migrate).await?;
            Writer::start(connection, lease, session_id, signer, clock, outage).await
        };
        postgres.writer = Some(start.await.map_err(|fault| fault.explain(address))?);
        Ok(postgres)
    }

    fn writer(&self) -> Result<&Writer> {
        self.writer
            .as_ref()
            .ok_or_else(|| StoreError::failed("The store was opened only to be read."))
    }
}

#[async_trait]
impl Database for Postgres {
    fn now(&self) -> Micros {
        self.clock.now()
    }

    fn lease(&self) -> Lease {
        let none = Lease { term: 0, is_held: false };
        self.writer.as_ref().map_or(none, |writer| writer.lease().get())
    }

    async fn is_alive(&self, session_id: &str) -> Result<bool> {
        self.reader
            .read_value("SELECT sidecall.is_alive($1) AS value", &[Param::text(session_id)])
            .await
    }

    fn changes(&self) -> Result<watch::Receiver<()>> {
        let listen = || tokio::spawn(listener::listen(Arc::clone(&self.reader.searches)));
        self.listener.get_or_init(|| AbortOnDropHandle::new(listen()));
        Ok(self.reader.searches.notified.subscribe())
    }

    fn version(&self) -> Option<i64> {
        None
    }

    async fn close(&self) {
        self.listener.get().into_iter().for_each(AbortOnDropHandle::abort);
        if let Some(writer) = &self.writer {
            writer.close().await;
        }
        self.reader.close().await;
    }

    async fn append(&self, record: Record) -> Result<()> {
        self.writer()?.submit(Job::new(None, Some(record))).await.map(drop)
    }

    async fn apply(&self, change: Change, record: Option<Record>) -> Result<Applied> {
        let is_news = change.is_news();
        let applied = self.writer()?.submit(Job::new(Some(change), record)).await;
        if is_news {
            self.reader.searches.notified.send_replace(());
        }
        applied
    }

    fn apply_soon(&self, change: Change) {
        if let Err(error) = self.writer().and_then(|it| it.enqueue(Job::new(Some(change), None))) {
            tracing::warn!("what a call did not use could not be given back: {error}");
        }
    }

    async fn page(&self, search: Search) -> Result<Page> {
        let page =
            |socket: Arc<Socket>| async move { query::page(&socket, &search, self.now()).await };
        self.reader.search(LONG_PATIENCE, page).await
    }

    async fn stories(&self, numbers: Vec<i64>) -> Result<Vec<Story>> {
        let load = |socket: Arc<Socket>| async move {
            query::stories(&socket, &numbers, self.now()).await
        };
        self.reader.search(LONG_PATIENCE, load).await
    }

    async fn story_of(&self, invocation: &str) -> Result<Option<Story>> {
        let select = query::select_stories(
            "entry = (SELECT entry FROM sidecall.records WHERE place = 0 AND invocation = $1 LIMIT 1)",
        );
        let rows =
            self.reader.read(&select, &[Param::text(invocation)], |row| Ok(row.clone())).await?;
        let stories = query::stories_in(&rows, self.now());
        Ok(stories.map_err(|fault| fault.explain(&self.reader.searches.address))?.pop())
    }

    async fn last_entry(&self) -> Result<i64> {
        self.reader
            .search(LONG_PATIENCE, |socket| async move { query::last_entry(&socket).await })
            .await
    }

    async fn run_tools(&self, run: i64) -> Result<Vec<RunTool>> {
        let select = "SELECT * FROM sidecall.run_tools WHERE run = $1 ORDER BY time";
        self.reader.read(select, &[Param::Integer(run)], rows::run_tool).await
    }

    async fn approvals(&self, selection: Selection) -> Result<Vec<FoundApproval>> {
        let (rest, params) = match selection {
            Selection::Id(id) => ("id = $1".to_owned(), vec![Param::text(&id)]),
            Selection::LiveWithFingerprint(fingerprint) => {
                (format!("{LIVE} AND fingerprint = $1"), vec![Param::text(&fingerprint)])
            }
            Selection::LiveAfter { entry, limit } => (
                format!("{LIVE} AND entry > $1 ORDER BY entry LIMIT {limit}"),
                vec![Param::Integer(entry)],
            ),
            Selection::OpenBefore { entry, limit } => (
                format!("{OPEN_TO_OTHERS} AND entry < $1 ORDER BY entry DESC LIMIT {limit}"),
                vec![Param::Integer(entry)],
            ),
            Selection::ClosedBefore { place: (time, entry), limit } => (
                format!(
                    "closed_at IS NOT NULL AND (closed_at, entry) < ($1, $2)
                     ORDER BY closed_at DESC, entry DESC LIMIT {limit}"
                ),
                vec![Param::Integer(time), Param::Integer(entry)],
            ),
            Selection::Lapsed { now, limit } => (
                format!("{LIVE} AND (expires_at <= $1 OR {ASKER_IS_DEAD}) LIMIT {limit}"),
                vec![Param::Integer(now)],
            ),
        };
        let select = format!(
            "SELECT *, {ASKER_IS_DEAD} AS asker_is_dead FROM sidecall.approvals WHERE {rest}"
        );
        let found = |row: &Row| {
            Ok(FoundApproval {
                row: rows::approval(row)?,
                asker_is_dead: get(row, "asker_is_dead")?,
            })
        };
        self.reader.read(&select, &params, found).await
    }

    async fn approval_ids(&self, part: &str, limit: u32) -> Result<Vec<String>> {
        let select = format!(
            "SELECT id FROM sidecall.approvals WHERE starts_with(id, $1) OR right(id, length($1)) = $1
             ORDER BY {LIVE} DESC, entry DESC LIMIT {limit}"
        );
        self.reader.search_rows(&select, &[Param::text(part)], |row| get(row, "id")).await
    }

    async fn own_open_approvals(&self) -> Result<HashSet<String>> {
        let select = "SELECT id FROM sidecall.approvals WHERE state = 'open' AND session_id = $1";
        let ids = self
            .reader
            .read(select, &[Param::text(&self.session_id)], |row| get(row, "id"))
            .await?;
        Ok(ids.into_iter().collect())
    }

    async fn open_count(&self) -> Result<OpenCount> {
        let select = format!(
            "SELECT count(*), coalesce(sum(entry), 0)::bigint AS sum FROM sidecall.approvals
             WHERE {OPEN_TO_OTHERS}"
        );
        let count =
            |row: &Row| Ok(OpenCount { requests: get(row, "count")?, checksum: get(row, "sum")? });
        Ok(self.reader.read(&select, &[], count).await?.pop().unwrap_or_default())
    }

    async fn next_expiry(&self) -> Result<Option<Micros>> {
        let next = format!(
            "SELECT min(expires_at) AS value FROM sidecall.approvals WHERE {LIVE} AND mode = 'defer'"
        );
        self.reader.read_value(&next, &[]).await
    }

    async fn last_decision(&self) -> Result<i64> {
        self.reader
            .read_value("SELECT coalesce(max(decision), 0) AS value FROM sidecall.approvals", &[])
            .await
    }

    async fn decisions(&self, after: i64, began_at: i64, limit: u32) -> Result<Vec<DecisionRow>> {
        let select = format!(
            "SELECT * FROM sidecall.approvals
             WHERE decision > $1 AND (decision > $2 OR (decision IS NOT NULL AND NOT heard) OR state = 'approved')
             ORDER BY decision LIMIT {limit}"
        );
        let decision = |row: &Row| {
            let (number, outcome) = (get(row, "decision")?, get(row, "decided")?);
            Ok(DecisionRow { number, outcome, approval: rows::approval(row)? })
        };
        self.reader
            .read(&select, &[Param::Integer(after), Param::Integer(began_at)], decision)
            .await
    }

    async fn cached(&self, key: &str, ttl: Micros) -> Result<Option<KeptResult>> {
        // A result from the future is of unknown age: the clock has been set back.
        let select = "SELECT value, content, bytes FROM sidecall.cache, sidecall.micros(clock_timestamp()) time
                      WHERE key = $1 AND stored_at <= time AND time < expires_at AND time - stored_at < $2";
        Ok(self
            .reader
            .read(select, &[Param::text(key), Param::Integer(ttl)], rows::result)
            .await?
            .pop())
    }

    async fn kept_result(&self, invocation: &str) -> Result<Option<KeptResult>> {
        let select = "SELECT value, content, bytes FROM sidecall.results WHERE invocation = $1";
        Ok(self.reader.search_rows(select, &[Param::text(invocation)], rows::result).await?.pop())
    }

    async fn count(&self, key: &str) -> Result<u32> {
        let select = "SELECT calls AS value FROM sidecall.counts WHERE key = $1";
        let calls: i64 = self.reader.read_value(select, &[Param::text(key)]).await?;
        Ok(calls.try_into().unwrap_or(u32::MAX))
    }

    async fn key_holders(&self, keys: &[String]) -> Result<Vec<KeyHolder>> {
        let select = "SELECT * FROM sidecall.call_keys WHERE key = ANY ($1)";
        self.reader.read(select, &[Param::texts(keys)], rows::key_holder).await
    }

    async fn conversation_steps(&self, name: &str) -> Result<Vec<Vec<u8>>> {
        let select =
            "SELECT sealed FROM sidecall.conversation_steps WHERE conversation = $1 ORDER BY place";
        self.reader.search_rows(select, &[Param::text(name)], |row| get(row, "sealed")).await
    }

    async fn accounts(&self, wanted: Accounts) -> Result<Vec<Account>> {
        let (rest, param) = match wanted {
            Accounts::Named(digests) => ("account = ANY ($1)".to_owned(), Param::texts(&digests)),
            Accounts::After { account, limit } => {
                (format!("account > $1 ORDER BY account LIMIT {limit}"), Param::text(&account))
            }
        };
        let select = format!(
            r#"SELECT a.account, budget, per, max::text, "window", slot, s.frees_at, amount::text
               FROM (SELECT * FROM sidecall.budget_accounts WHERE {rest}) a
               LEFT JOIN sidecall.budget_slots s ON s.account = a.account AND s.frees_at > sidecall.micros(now())
               ORDER BY a.account, s.frees_at"#
        );
        let mut accounts: Vec<Account> = Vec::new();
        for (terms, slot) in self
            .reader
            .read(&select, &[param], |row| Ok((rows::terms(row)?, rows::slot(row)?)))
            .await?
        {
            match accounts.last_mut().filter(|last| last.terms.account == terms.account) {
                Some(account) => account.slots.extend(slot),
                None => accounts.push(Account { terms, slots: Vec::from_iter(slot) }),
            }
        }
        Ok(accounts)
    }

    async fn credentials(&self, wanted: Credentials) -> Result<Vec<Credential>> {
        let (condition, value) = match &wanted {
            Credentials::WithDigest(digest) => ("digest = $1", digest.as_str()),
            Credentials::LinkOf(name) => ("NOT is_session AND name = $1", name.as_str()),
            Credentials::Links => (r#"NOT is_session AND name > $1 ORDER BY name COLLATE "C""#, ""),
        };
        let select = format!(
            "SELECT * FROM sidecall.credentials WHERE expires_at > sidecall.micros(now()) AND {condition}"
        );
        self.reader.read(&select, &[Param::text(value)], rows::credential).await
    }

    async fn ui_url(&self) -> Result<Option<String>> {
        self.reader.read_value("SELECT url AS value FROM sidecall.ui_address", &[]).await
    }

    async fn places_unless_needed(&self, entries: Vec<i64>) -> Result<Vec<Option<Vec<Place>>>> {
        let select =
            "SELECT entry, session, seq, hash FROM sidecall.records r WHERE entry = ANY ($1)
                      AND NOT EXISTS (SELECT FROM sidecall.call_keys
                                      WHERE invocation = r.invocation AND needed_until > $2)
                      AND NOT EXISTS (SELECT FROM sidecall.conversation_waits
                                      WHERE invocation = r.invocation AND needed_until > $2)";
        let place = |row: &Row| {
            let place = Place {
                session: get(row, "session")?,
                seq: get(row, "seq")?,
                hash: get(row, "hash")?,
            };
            Ok((get::<i64>(row, "entry")?, place))
        };
        let params = [Param::Integers(entries.clone()), Param::Integer(self.now())];
        let mut by_entry = HashMap::<_, Vec<_>>::new();
        for (entry, place) in self.reader.search_rows(select, &params, place).await? {
            by_entry.entry(entry).or_default().push(place);
        }
        Ok(entries.iter().map(|entry| by_entry.remove(entry)).collect())
    }

    async fn checkpoints(&self, sessions: Vec<i64>) -> Result<Checkpoints> {
        let prunings = self
            .reader
            .read_value("SELECT value FROM sidecall.totals WHERE name = 'prunings'", &[])
            .await?;
        let select = "SELECT * FROM sidecall.checkpoints WHERE session = ANY ($1)";
        let found =
            self.reader.search_rows(select, &[Param::Integers(sessions)], rows::checkpoint).await?;
        Ok(Checkpoints { prunings, found })
    }

    /// One whose lease has merely expired may come back. And only a search tells whether one that was
    /// killed wrote more after its last seal.
    async fn emptied_sessions(&self) -> Result<Vec<Session>> {
        let select = "SELECT * FROM sidecall.sessions
                      WHERE EXISTS (SELECT FROM sidecall.checkpoints
                                    WHERE session = number AND first = 1 AND last >= records)
                        AND NOT EXISTS (SELECT FROM sidecall.leases WHERE session_id = id)
                        AND CASE WHEN closed THEN true
                                 ELSE number NOT IN (SELECT session FROM sidecall.records GROUP BY 1) END";
        self.reader.search_rows(select, &[], rows::session).await
    }

    async fn is_signed(&self) -> Result<bool> {
        let select =
            "SELECT EXISTS (SELECT FROM sidecall.sessions WHERE key_id IS NOT NULL) AS value";
        self.reader.read_value(select, &[]).await
    }

    /// On a connection of its own, since it is one long transaction.
    async fn verify(&self, audit: Audit) -> Result<Verdict> {
        let connection = Connection::new(&self.reader.searches.address);
        let run = |socket: Arc<Socket>| async move { verify::run(&socket, audit).await };
        let verdict = connection.within(ENDLESS_PATIENCE, run).await;
        connection.close().await;
        verdict.map_err(|fault| fault.explain(&connection.address))
    }

    async fn compact(&self) -> Result<()> {
        let compact = |socket: Arc<Socket>| async move {
            socket.execute("VACUUM FULL sidecall.records").await
        };
        self.reader.search(ENDLESS_PATIENCE, compact).await
    }
}
