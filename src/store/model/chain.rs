//! The hash chains that make the ledger tamper-evident. This is a stored format.
//!
//! Each session chains its own records, and seals the chain's end from time to time. A hash is
//! SHA-256, or HMAC-SHA-256 with a key, over a list of fields. A number is 8 bytes, big-endian.
//! Bytes and text follow their length, and absent text is the length -1.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

use super::clock::Micros;
use super::record::Record;

pub type Hash = [u8; 32];

/// A record's id is its entry's number, shifted left by this many bits, plus its place in the
/// entry.
pub const PLACE_BITS: u32 = 20;

pub const KEY_VARIABLE: &str = "SIDECALL_LEDGER_KEY";

/// Makes the chain's hashes: with the ledger's key if there is one, and else plain.
#[derive(Clone, Default)]
pub struct Signer(Option<SigningKey>);

#[derive(Clone)]
struct SigningKey {
    mac: Hmac<Sha256>,
    id: String,
}

impl Signer {
    pub fn from_environment() -> Self {
        let key = std::env::var_os(KEY_VARIABLE).filter(|key| !key.is_empty());
        key.map_or_else(Self::default, |key| Self::with_key(key.as_encoded_bytes()))
    }

    pub fn with_key(key: &[u8]) -> Self {
        let mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
        let id = Hasher::Keyed(mac.clone()).text("key").finish();
        Self(Some(SigningKey { mac, id: hex::encode(&id[..4]) }))
    }

    /// A short digest of the key. It is stored, so that a wrong key is not taken for tampering.
    pub fn key_id(&self) -> Option<&str> {
        self.0.as_ref().map(|key| key.id.as_str())
    }

    /// The signer that can check what was written under `key_id`, if this process has it.
    pub fn matching(&self, key_id: Option<&str>) -> Option<Self> {
        match key_id {
            None => Some(Self::default()),
            Some(_) if key_id == self.key_id() => Some(self.clone()),
            Some(_) => None,
        }
    }

    fn begin(&self, kind: &str) -> Hasher {
        let hasher = match &self.0 {
            Some(key) => Hasher::Keyed(key.mac.clone()),
            None => Hasher::Plain(Sha256::new()),
        };
        hasher.text(kind)
    }
}

enum Hasher {
    Plain(Sha256),
    Keyed(Hmac<Sha256>),
}

impl Hasher {
    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Plain(hash) => Digest::update(hash, bytes),
            Self::Keyed(mac) => Mac::update(mac, bytes),
        }
    }

    fn numbers(mut self, numbers: &[i64]) -> Self {
        for number in numbers {
            self.update(&number.to_be_bytes());
        }
        self
    }

    fn fields(mut self, fields: &[Option<&[u8]>]) -> Self {
        for field in fields {
            self.update(&field.map_or(-1, |bytes| bytes.len() as i64).to_be_bytes());
            self.update(field.unwrap_or_default());
        }
        self
    }

    fn text(self, text: &str) -> Self {
        self.fields(&[Some(text.as_bytes())])
    }

    fn finish(self) -> Hash {
        match self {
            Self::Plain(hash) => hash.finalize().into(),
            Self::Keyed(mac) => mac.finalize().into_bytes().into(),
        }
    }
}

/// What the hash of a record covers.
pub struct HashedRecord<'a> {
    pub id: i64,
    pub session: i64,
    /// The record's position in its session's chain, from 1.
    pub seq: i64,
    pub time: Micros,
    /// `outcome`, `tool`, `run_id`, `call_id`, `invocation` and `events`.
    pub texts: [Option<&'a [u8]>; 6],
}

impl HashedRecord<'_> {
    pub fn hash(&self, previous: &[u8], signer: &Signer) -> Hash {
        signer
            .begin("record")
            .fields(&[Some(previous)])
            .numbers(&[self.id, self.session, self.seq, self.time])
            .fields(&self.texts)
            .finish()
    }
}

/// One session's chain: how many records it has, and the hash at its `head`.
#[derive(Debug, Clone, Serialize)]
pub struct SessionChain {
    pub number: i64,
    pub id: String,
    pub started: Micros,
    pub key_id: Option<String>,
    pub records: i64,
    #[serde(serialize_with = "as_bytes")]
    pub head: Vec<u8>,
    /// Whether the process ended in order, so that no record may follow.
    pub closed: bool,
    #[serde(serialize_with = "as_bytes")]
    pub seal: Vec<u8>,
}

impl SessionChain {
    /// A sealed chain that has no records yet.
    pub fn begin(number: i64, id: &str, started: Micros, signer: &Signer) -> Self {
        let mut session = Self {
            number,
            id: id.to_owned(),
            started,
            key_id: signer.key_id().map(str::to_owned),
            records: 0,
            head: Vec::new(),
            closed: false,
            seal: Vec::new(),
        };
        session.head = session.origin(signer).to_vec();
        session.sealed(signer)
    }

    /// A copy with a seal on the chain's present end, so that removing records from the end shows.
    pub fn sealed(&self, signer: &Signer) -> Self {
        Self { seal: self.expected_seal(signer).to_vec(), ..self.clone() }
    }

    /// Adds a record to the chain, and gives its hash.
    pub fn extend(&mut self, id: i64, record: &Record, signer: &Signer) -> Hash {
        self.records += 1;
        let session = self.number;
        let seq = self.records;
        let record = HashedRecord { id, session, seq, time: record.time, texts: record.texts() };
        let hash = record.hash(&self.head, signer);
        self.head.copy_from_slice(&hash);
        hash
    }

    /// The hash that the chain's first record follows.
    pub fn origin(&self, signer: &Signer) -> Hash {
        signer.begin("origin").numbers(&[self.number, self.started]).text(&self.id).finish()
    }

    pub fn expected_seal(&self, signer: &Signer) -> Hash {
        signer
            .begin("session")
            .numbers(&[self.number, self.started, self.records, self.closed.into()])
            .fields(&[Some(self.id.as_bytes()), Some(&self.head)])
            .finish()
    }
}

/// What pruning leaves in place of the records `first` to `last` of a chain. It has nothing to do
/// with SQLite's WAL checkpoints.
#[derive(Debug, Clone, Serialize)]
pub struct Checkpoint {
    pub session: i64,
    pub first: i64,
    pub last: i64,
    #[serde(serialize_with = "as_bytes")]
    pub head: Vec<u8>,
    pub key_id: Option<String>,
    #[serde(serialize_with = "as_bytes")]
    pub seal: Vec<u8>,
}

impl Checkpoint {
    /// The `session` of checkpoints that stand for whole sessions.
    pub const OF_SESSIONS: i64 = 0;

    pub fn expected_seal(&self, signer: &Signer) -> Hash {
        signer
            .begin("checkpoint")
            .numbers(&[self.session, self.first, self.last])
            .fields(&[Some(&self.head)])
            .finish()
    }
}

/// Serializes bytes as such, and not as a list of numbers.
pub fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}
