//! The processes of one run, and what they tell each other. A process that has joined no others is rank 0 of 1.
//!
//! Every rank must make the same calls in the same order, so whatever follows a rank's own clock or hardware is agreed
//! before it is acted on.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lazygnn_compute::{Backend, Matrix};
use lazygnn_graph::memory::{self, Limit};
use nix::sched::sched_getaffinity;
use nix::unistd::{Pid, gethostname};

use crate::Result;
use crate::error::require;

/// How ranks reach each other. It is called only on the thread that joined, and ends the whole run if it fails.
pub trait Transport: Send + Sync {
    /// Leaves the same sums on every rank.
    fn sum(&self, values: &mut [f32]);

    fn broadcast(&self, bytes: &mut [u8], from: usize);

    /// Fills `all` with each rank's value.
    fn gather(&self, own: u64, all: &mut [u64]);
}

/// What bytes are sent for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Training,
    /// Checkpoints too.
    Scoring,
}

pub struct Ranks {
    pub rank: usize,
    pub count: usize,
    /// This rank's number among those on its machine.
    pub(crate) local_rank: usize,
    /// How many ranks may run on the same cores as this one.
    sharing_cores: usize,
    transport: Option<Box<dyn Transport>>,
    sent: [AtomicU64; 2],
    _memory_share: Option<Limit>,
}

static JOINED: OnceLock<Ranks> = OnceLock::new();

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Ranks {
    const fn alone() -> Self {
        let (transport, sent) = (None, [AtomicU64::new(0), AtomicU64::new(0)]);
        Self { rank: 0, count: 1, local_rank: 0, sharing_cores: 1, transport, sent, _memory_share: None }
    }

    pub fn get() -> &'static Self {
        static ALONE: Ranks = Ranks::alone();
        JOINED.get().unwrap_or(&ALONE)
    }

    /// Makes this process's training and inference part of a run of `count` ranks. The first call holds.
    pub fn join(transport: Box<dyn Transport>, rank: usize, count: usize) {
        JOINED.get_or_init(|| {
            let ranks = Self { rank, count, transport: Some(transport), ..Self::alone() };
            let (machine, cores) = (gethostname().ok(), sched_getaffinity(Pid::this()).ok());
            let local_rank =
                ranks.gather(hash(&machine))[..rank].iter().filter(|&&other| other == hash(&machine)).count();
            let _memory_share = Some(Limit::new(ranks.least(memory::limit() / ranks.count_of(&machine))));
            Self { local_rank, sharing_cores: ranks.count_of((machine, cores)), _memory_share, ..ranks }
        });
    }

    /// Whether this rank writes the files, and talks to the user.
    pub fn is_first(&self) -> bool {
        self.rank == 0
    }

    /// This rank's share of the cores that it may use.
    pub(crate) fn cores(&self) -> usize {
        (std::thread::available_parallelism().map_or(1, usize::from) / self.sharing_cores).max(1)
    }

    /// By all ranks together so far, counting each value once for every rank that it has to reach.
    pub(crate) fn sent_bytes(&self, purpose: Purpose) -> u64 {
        self.sent[purpose as usize].load(Relaxed)
    }

    fn count_sent(&self, bytes_to_each: usize, purpose: Purpose) {
        self.sent[purpose as usize].fetch_add((bytes_to_each * (self.count - 1)) as u64, Relaxed);
    }

    fn gather(&self, own: u64) -> Vec<u64> {
        let mut all = vec![own; self.count];
        self.transport.iter().for_each(|transport| transport.gather(own, &mut all));
        self.count_sent(size_of_val(&all[..]), Purpose::Training);
        all
    }

    /// How many ranks have the same `value` as this one.
    pub(crate) fn count_of(&self, value: impl Hash) -> usize {
        let own = hash(value);
        self.gather(own).into_iter().filter(|&other| other == own).count()
    }

    pub(crate) fn least(&self, own: usize) -> usize {
        self.gather(own as u64).into_iter().fold(own, |least, other| least.min(other as usize))
    }

    pub(crate) fn all(&self, own: bool) -> bool {
        !self.any([!own])[0]
    }

    /// Which of the flags are set on any rank.
    pub(crate) fn any<const N: usize>(&self, own: [bool; N]) -> [bool; N] {
        if self.count == 1 {
            return own;
        }
        let bits = own.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag));
        let bits = self.gather(bits).into_iter().fold(0, |bits, other| bits | other);
        std::array::from_fn(|place| bits >> place & 1 == 1)
    }

    pub(crate) fn wait_for_all(&self) {
        self.all(true);
    }

    /// Fails on every rank unless all have the same `value`. `what` completes "the ranks do not have the same".
    pub(crate) fn check_same<T: Hash>(&self, value: impl FnOnce() -> T, what: &str) -> Result<()> {
        if self.count > 1 {
            let all = self.gather(hash(value()));
            let other = all.iter().position(|&other| other != all[0]);
            require!(other.is_none(), "ranks 0 and {} do not have the same {what}", other.unwrap_or(0));
        }
        Ok(())
    }

    pub(crate) fn broadcast<T: bytemuck::Pod>(&self, values: &mut [T], from: usize, purpose: Purpose) {
        self.transport.iter().for_each(|transport| transport.broadcast(bytemuck::cast_slice_mut(values), from));
        self.count_sent(size_of_val(values), purpose);
    }

    pub(crate) fn sum(&self, values: &mut [f32]) {
        self.transport.iter().for_each(|transport| transport.sum(values));
        self.count_sent(2 * size_of_val(values), Purpose::Training);
    }

    /// As [`Self::sum`], for an f32 row that a back end holds.
    pub(crate) fn sum_on(&self, backend: &mut impl Backend, row: Matrix) -> Result<()> {
        if let Some(transport) = &self.transport {
            backend.sum_over_ranks(row, &|values| transport.sum(values))?;
            self.count_sent(2 * size_of::<f32>() * row.columns, Purpose::Training);
        }
        Ok(())
    }
}
