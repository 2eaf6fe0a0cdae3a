//! The stop flag and progress counter that a caller shares with its workers.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};

/// Lets one thread watch and stop a computation that runs on others.
///
/// Inner loops that see the flag just end early, with a meaningless but well-formed value. The
/// entry points check it last, so that such a value never gets out.
#[derive(Debug, Default)]
pub struct Control {
    stopped: AtomicBool,
    done: CacheLine,
}

/// Keeps a counter that is often written away from the flag that is read in inner loops.
#[derive(Debug, Default)]
#[repr(align(128))]
struct CacheLine(AtomicU64);

impl Control {
    /// Asks the computation to end with [`Error::Cancelled`].
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// The number of pairs finished so far.
    pub fn done(&self) -> u64 {
        self.done.0.load(Relaxed)
    }

    #[inline]
    pub(crate) fn running(&self) -> bool {
        !self.stopped.load(Relaxed)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.running() { Ok(()) } else { Err(Error::Cancelled) }
    }

    pub(crate) fn advance(&self, units: usize) {
        self.done.0.fetch_add(units as u64, Relaxed);
    }
}
