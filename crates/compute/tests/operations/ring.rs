//! A few slots go round three threads many times, and nobody waits for the device unless a slot makes them.

use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use lazygnn_compute::cpu::Cpu;
use lazygnn_compute::{Backend, Element, Epilogue, Matrix, Op, Precision, Rows, Slot, Sparse};
use lazygnn_graph::packed::BlockFields;

use crate::case::Case;
use crate::cuda;

const BATCHES: usize = 60;
const RUNS_PER_BATCH: usize = 2;

/// Now and then a batch outgrows both its slot and the program.
fn entries(index: usize) -> usize {
    if index % 13 == 12 { 400 * index } else { 1 + index }
}

/// A block in which only row `index` has entries, all of that weight.
fn batch(index: usize) -> Case {
    let mut batch = Case::new(Precision::F32, 4);
    let offsets: Vec<_> = (0..=BATCHES).map(|row| if row > index { entries(index) as u32 } else { 0 }).collect();
    batch.field(&offsets);
    batch.field(&vec![0u32; entries(index)]);
    batch.field(&vec![index as f32; entries(index)]);
    batch
}

/// Returns how many copies were timed.
fn check_ring<B: Backend>(backend: &mut B) -> usize {
    let (block, began) = (BlockFields::starting_at(0), Instant::now());
    let [ones, totals, copies] =
        [Rows::Fixed(1), Rows::Fixed(BATCHES), Rows::Of(block.columns)].map(|rows| Matrix::new(Element::F32, rows, 8));
    backend.write(ones.buffer, &[1.0; 8]).unwrap();
    let epilogue = Epilogue { addends: [Some(totals), None], ..Epilogue::default() };
    let ops = vec![
        Op::Gather { out: copies, source: ones, rows: Some(block.columns.into()), dropout: None },
        Op::Spmm { out: totals, sparse: Sparse::Block(block), source: copies, epilogue },
    ];
    let program = backend.load(ops, &batch(0).spans).unwrap();

    let (marks, copy_times) = thread::scope(|scope| {
        let (give_back, emptied) = channel::<B::Slot>();
        let (to_transfer, filled) = channel();
        let (to_compute, sent) = channel();
        (0..3).for_each(|_| give_back.send(backend.new_slot().unwrap()).unwrap());
        scope.spawn(move || {
            for (index, mut slot) in (0..BATCHES).zip(emptied) {
                slot.fill(&mut batch(index).words).unwrap();
                to_transfer.send(slot).unwrap();
            }
        });
        let transfer = scope.spawn(move || {
            let mut times = Vec::new();
            for (index, mut slot) in filled.into_iter().enumerate() {
                slot.send().unwrap();
                if index % 10 == 0 {
                    times.extend(slot.copy_time().unwrap());
                }
                to_compute.send(slot).unwrap();
            }
            times
        });
        let mut marks = Vec::new();
        for (index, mut slot) in sent.into_iter().enumerate() {
            (0..RUNS_PER_BATCH).for_each(|_| backend.run(program, &mut slot, batch(index).frame()).unwrap());
            marks.push(backend.mark().unwrap());
            // The last slots find the sampler gone, and are dropped with their runs still queued.
            let _ = give_back.send(slot);
        }
        (marks, transfer.join().unwrap())
    });

    for (index, row) in backend.read(totals).unwrap().chunks(8).enumerate() {
        assert_eq!(row, [(RUNS_PER_BATCH * index * entries(index)) as f32; 8], "batch {index}");
    }
    let ended = Instant::now();
    // Marks say when the work ended, however much later they are asked, and after the clock was set anew.
    thread::sleep(Duration::from_millis(1100));
    let times: Vec<_> = marks.into_iter().map(|mark| backend.wait(mark).unwrap()).collect();
    let error = Duration::from_millis(20);
    assert!(times.windows(2).all(|pair| pair[0] <= pair[1] + error));
    assert!(began <= times[0] + error && times[BATCHES - 1] <= ended + error);
    assert!(copy_times.iter().all(|copy| began <= copy.start + error && copy.start <= copy.end && copy.end <= ended));
    copy_times.len()
}

#[test]
fn a_ring_of_slots_carries_every_batch_to_the_cpu() {
    assert_eq!(check_ring(&mut Cpu::new(1).unwrap()), 0);
}

#[test]
fn a_ring_of_slots_carries_every_batch_to_cuda() {
    let Some(mut backend) = cuda(Precision::F32) else { return };
    assert_eq!(check_ring(&mut backend), BATCHES / 10);
}
