//! Logs as blocks of whole lines, so that threads can share one file and memory stays the same for any size.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use crate::error::ImportError;

const BLOCK_BYTES: u64 = 128 << 10;
/// The longest line that is read whole. Real records have a few thousand bytes.
pub(crate) const MAX_LINE: usize = 1 << 20;

pub(crate) struct Block {
    /// The log's position among all.
    pub log: usize,
    /// The number of its first line, from 1.
    pub first_line: usize,
    /// A line that is too long is here only far enough to show that.
    pub text: Vec<u8>,
}

pub(crate) struct Blocks<'a> {
    logs: &'a [PathBuf],
    log: usize,
    /// The current log, and the number of its next line.
    open: Option<(Box<dyn BufRead>, usize)>,
}

fn open(log: &Path) -> std::io::Result<Box<dyn BufRead>> {
    let file = File::open(log)?;
    Ok(match log.extension().is_some_and(|it| it == "gz") {
        // Compressed logs that were joined are several gzip members.
        true => Box::new(BufReader::new(MultiGzDecoder::new(file))),
        false => Box::new(BufReader::new(file)),
    })
}

impl<'a> Blocks<'a> {
    pub fn new(logs: &'a [PathBuf]) -> Self {
        Self { logs, log: 0, open: None }
    }

    /// Blocks of about `bytes` bytes in all, or none at the end of the last log.
    pub fn take(&mut self, bytes: usize) -> Result<Vec<Block>, ImportError> {
        let mut blocks = Vec::new();
        let mut taken = 0;
        while let Some(path) = self.logs.get(self.log).filter(|_| taken < bytes) {
            match self.read().map_err(|error| ImportError::file(path, error))? {
                block if block.text.is_empty() => (self.log, self.open) = (self.log + 1, None),
                block => {
                    taken += block.text.len();
                    blocks.push(block);
                }
            }
        }
        Ok(blocks)
    }

    fn read(&mut self) -> std::io::Result<Block> {
        let (file, line) = match &mut self.open {
            Some(open) => open,
            None => self.open.insert((open(&self.logs[self.log])?, 1)),
        };
        let mut text = Vec::with_capacity(BLOCK_BYTES as usize + 4096);
        file.take(BLOCK_BYTES).read_to_end(&mut text)?;
        file.take(MAX_LINE as u64 + 1).read_until(b'\n', &mut text)?;
        if !text.ends_with(b"\n") && file.skip_until(b'\n')? > 0 {
            text.push(b'\n');
        }
        let first_line = *line;
        *line += text.iter().filter(|&&byte| byte == b'\n').count();
        Ok(Block { log: self.log, first_line, text })
    }
}
