//! criterion benchmarks of the work that `peers` compares, and of each public operation at several sizes.

use criterion::{Criterion, SamplingMode, Throughput};

fn main() {
    fewshot_nn::keep_freed_memory();
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for work in fewshot_benches::compared().into_iter().chain(fewshot_benches::sizes()) {
        let (group, name) = work.name.split_once(' ').expect("a group and a name");
        let mut timer = None;
        let mut group = criterion.benchmark_group(group);
        group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(work.items as u64));
        group.bench_function(name, |bencher| {
            let timer = timer.get_or_insert_with(&work.prepare);
            bencher.iter_custom(|runs| timer(runs as usize).into_iter().sum());
        });
    }
    criterion.final_summary();
}
