//! Finding transcripts, reading them, and writing them back.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use crate::cli::error::CliError;
use crate::diagnostic::{Report, SourceFile};
use crate::transcript::{self, Folder, Stage, Transcript};

/// The extension by which transcripts are found in a folder.
const EXTENSION: &str = "rpc";
const MOST_BYTES: usize = 64 << 20;

pub struct TranscriptFile {
    pub source: SourceFile,
    pub folder: Folder,
    pub transcript: Transcript,
}

/// Reads every file before any is played, so that a mistake in the last one costs no time.
pub fn load(paths: &[PathBuf], stage: Stage) -> Result<Vec<TranscriptFile>, CliError> {
    let mut all = IndexSet::new();
    for path in paths {
        let found = if path.is_dir() { search(path)? } else { vec![path.clone()] };
        if found.is_empty() {
            let folder = path.display();
            return Err(CliError::usage(format!("{folder} holds no transcript (*.{EXTENSION}).")));
        }
        all.extend(found);
    }
    let read = |path: &PathBuf| -> Result<TranscriptFile, CliError> {
        let source = SourceFile::read(path, MOST_BYTES)?;
        // Links are resolved, because a server that runs in the folder reports its real path.
        let whole = std::path::absolute(path)?;
        let folder = Folder::new(&whole.parent().unwrap_or(&whole).canonicalize()?);
        match transcript::parse(&source.text, &folder, stage) {
            Ok(transcript) => Ok(TranscriptFile { source, folder, transcript }),
            Err(diagnostics) => Err(Box::new(Report { source, diagnostics }).into()),
        }
    };
    all.iter().map(read).collect()
}

/// The transcripts in and below a folder, by name. Hidden entries and links to folders are passed
/// over.
fn search(folder: &Path) -> Result<Vec<PathBuf>, CliError> {
    let entries = folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| CliError::cannot("read", folder, &error))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(std::fs::DirEntry::file_name);
    let mut found = Vec::new();
    for entry in entries {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            found.extend(search(&path)?);
        } else if path.extension().is_some_and(|extension| extension == EXTENSION) {
            found.push(path);
        }
    }
    Ok(found)
}

impl TranscriptFile {
    /// The file is replaced in one step, so a full disk cannot leave half of it.
    pub fn rewrite(&mut self, text: String, transcript: Transcript) -> Result<(), CliError> {
        let replace = || -> io::Result<()> {
            let path = self.source.path.canonicalize()?;
            let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            new.write_all(text.as_bytes())?;
            new.as_file().set_permissions(path.metadata()?.permissions())?;
            new.persist(path)?;
            Ok(())
        };
        if SourceFile::read(&self.source.path, MOST_BYTES)?.text != self.source.text {
            let error = io::Error::other("it was edited while it was played");
            return Err(CliError::cannot("update", &self.source.path, &error));
        }
        replace().map_err(|error| CliError::cannot("update", &self.source.path, &error))?;
        self.source.text = text;
        self.transcript = transcript;
        Ok(())
    }
}
