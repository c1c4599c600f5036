//! Every back end against the reference, on the whole table.

use lazygnn_compute::cpu::Cpu;
use lazygnn_compute::{Backend, Epilogue, Op, Precision, Product, Rows};

use crate::case::Case;
use crate::table::table;
use crate::{PRECISIONS, bits, cuda, reference, say_not_run};

fn check_table(backend: &mut impl Backend, multiprocessors: usize) {
    let mut failures = Vec::new();
    for (name, write) in table() {
        let mut case = Case::new(backend.precision(), multiprocessors);
        write(&mut case);
        println!("{name}");
        let found = case.run(backend);
        for (buffer, expected) in reference::results(&case) {
            let (found, initial) = (&found[&buffer], &case.buffers[&buffer]);
            let is_wrong = |&index: &usize| match expected[index] {
                Some(expected) => !expected.admits(found[index]),
                None => found[index].to_bits() != initial[index].to_bits(),
            };
            if let Some(index) = (0..found.len()).find(is_wrong) {
                let wanted = expected[index].map_or("untouched".into(), |expected| format!("{expected:?}"));
                failures.push(format!("{name}: element {index} of {buffer:?} is {}, not {wanted}", found[index]));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn check_table_on_cuda(precision: Precision) {
    let Some(mut backend) = cuda(precision) else { return };
    let multiprocessors = backend.info().multiprocessors;
    check_table(&mut backend, multiprocessors);
}

#[test]
fn cpu_agrees_with_the_reference() {
    check_table(&mut Cpu::new(3).unwrap(), 4);
}

#[test]
fn cpu_agrees_with_the_reference_with_bf16_products() {
    let Some(mut cpu) = Cpu::with_bf16_products(3).unwrap() else { return say_not_run("the processor has no bf16") };
    check_table(&mut cpu, 4);
    check_nan_survives_relu(&mut cpu);
}

#[test]
fn cuda_agrees_with_the_reference_in_f32() {
    check_table_on_cuda(Precision::F32);
}

#[test]
fn cuda_agrees_with_the_reference_in_tf32() {
    check_table_on_cuda(Precision::Tf32);
}

#[test]
fn cuda_agrees_with_the_reference_in_bf16() {
    check_table_on_cuda(Precision::Bf16);
}

#[test]
fn cuda_sums_short_sparse_rows_to_the_same_bits_as_the_cpu() {
    let Some(mut device) = cuda(Precision::F32) else { return };
    let mut host = Cpu::new(1).unwrap();
    let is_short = |name: &str| ["listed(", "dropped(", "whole_rows(", "drawn("].iter().any(|it| name.starts_with(it));
    let short: Vec<_> = table().into_iter().filter(|(name, _)| is_short(name)).collect();
    assert!(short.len() > 20);
    for (name, write) in short {
        let mut case = Case::new(Precision::F32, 4);
        write(&mut case);
        let (found, expected) = (case.run(&mut device), case.run(&mut host));
        assert!(expected.iter().all(|(buffer, values)| bits(values) == bits(&found[buffer])), "{name}");
    }
}

/// A run that has diverged must show it.
fn check_nan_survives_relu(backend: &mut impl Backend) {
    let mut case = Case::new(backend.precision(), 4);
    let [a, b] = [(); 2].map(|()| case.input(Rows::Fixed(8), 8));
    case.row_mut(a, 2)[5] = f32::from_bits(0x7fff_ffff);
    let (out, epilogue) = (case.input(Rows::Fixed(8), 8), Epilogue { relu: true, ..Epilogue::default() });
    case.ops.push(Op::Gemm { out, a, b, product: Product::Plain, epilogue });
    case.run(backend);
    for (row, values) in backend.read(out).unwrap().chunks(8).enumerate() {
        assert!(values.iter().all(|value| value.is_nan() == (row == 2)), "row {row} is {values:?}");
    }
}

#[test]
fn nan_survives_relu_on_the_cpu() {
    check_nan_survives_relu(&mut Cpu::new(1).unwrap());
}

#[test]
fn nan_survives_relu_on_cuda() {
    PRECISIONS.into_iter().map_while(cuda).for_each(|mut backend| check_nan_survives_relu(&mut backend));
}
