//! How buffers come, move and go.

use std::sync::Arc;

use lazygnn_compute::cpu::Cpu;
use lazygnn_compute::cuda::{Cuda, CudaError, Unavailable, diagnose, probe};
use lazygnn_compute::{Backend, Element, Error, Frame, Matrix, Op, Precision, Rows};
use lazygnn_graph::{DenseFeatures, Key};

use crate::case::send;
use crate::cuda;

fn copy(out: Matrix, source: Matrix) -> Vec<Op> {
    vec![Op::Gather { out, source, rows: None, dropout: None }]
}

fn f32_rows(rows: usize) -> Matrix {
    Matrix::new(Element::F32, Rows::Fixed(rows), 8)
}

fn check_moved_buffer(backend: &mut impl Backend) {
    let (source, between, out) = (f32_rows(1), f32_rows(5000), f32_rows(5000));
    let (mut slot, frame) = (backend.new_slot().unwrap(), Frame { spans: &[], key: Key::new(0), step: 0 });
    send(&mut slot, &[]);
    backend.write(source.buffer, &[1.0; 8]).unwrap();
    let small = backend.load(copy(between.row_range(0, 1), source), &[]).unwrap();
    backend.run(small, &mut slot, frame).unwrap();

    let large = backend.load(copy(out, between), &[]).unwrap();
    backend.run(large, &mut slot, frame).unwrap();
    assert_eq!(backend.read(out.row_range(0, 2)).unwrap(), [[1.0; 8], [0.0; 8]].concat());

    backend.write(source.buffer, &[2.0; 8]).unwrap();
    backend.run(small, &mut slot, frame).unwrap();
    backend.unload(small).unwrap();
    backend.run(large, &mut slot, frame).unwrap();
    assert_eq!(backend.read(out.row_range(0, 1)).unwrap(), [2.0; 8]);
}

#[test]
fn a_buffer_that_another_program_grows_keeps_its_contents_on_the_cpu() {
    check_moved_buffer(&mut Cpu::new(1).unwrap());
}

#[test]
fn a_buffer_that_another_program_grows_keeps_its_contents_on_cuda() {
    cuda(Precision::F32).iter_mut().for_each(check_moved_buffer);
}

#[test]
fn features_of_many_chunks_reach_cuda_whole() {
    // Small integers are exact in bf16.
    let features =
        Arc::new(DenseFeatures::from_fn(9000, 1001, |row, column| ((row * 31 + column) % 251) as f32).unwrap());
    for mut backend in [Precision::F32, Precision::Bf16].into_iter().map_while(cuda) {
        let matrix = Matrix::new(backend.precision().element(), Rows::Fixed(features.rows()), features.stride());
        backend.share(matrix.buffer, &features).unwrap();
        assert!(backend.read(matrix).unwrap() == features.in_memory().unwrap());
    }
}

#[test]
fn cuda_gives_memory_back_after_an_unload_and_after_running_out() {
    const MEBIBYTE_ROWS: usize = 1 << 15;
    let Some(mut backend) = cuda(Precision::F32) else { return };
    let too_many = f32_rows(backend.info().total_bytes / 32 + 1);
    for _ in 0..3 {
        let program = backend.load(copy(f32_rows(MEBIBYTE_ROWS), f32_rows(MEBIBYTE_ROWS)), &[]).unwrap();
        backend.unload(program).unwrap();
        let error = backend.load(copy(f32_rows(2 * MEBIBYTE_ROWS), too_many), &[]).unwrap_err();
        assert!(matches!(error, Error::Cuda(CudaError::OutOfMemory { wanted, total, .. }) if wanted > total));
        assert!(error.to_string().starts_with("out of GPU memory"), "{error}");
    }
    assert_eq!(backend.peak_device_bytes() >> 20, 2);
}

#[test]
fn probing_cuda_agrees_with_the_diagnosis() {
    let findings = diagnose();
    match probe(0) {
        Ok(info) => {
            assert!(findings.iter().any(|finding| finding.found.starts_with(&info.name) && finding.fix.is_none()));
            assert!(matches!(probe(1000), Err(Unavailable::NoSuchOrdinal { ordinal: 1000, .. })));
        }
        Err(missing) => {
            assert!(findings.iter().any(|finding| finding.fix == Some(missing.fix())), "{missing} in {findings:?}");
            let message = Cuda::new(0, Precision::F32).err().unwrap().to_string();
            assert_eq!(message, format!("{missing}; {}", missing.fix()));
        }
    }
}
