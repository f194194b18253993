//! Times us and the peers in turn on the same work, and prints the ratios as a Markdown table.
//!
//! `cargo bench --bench peers -- [--ours] [--sizes] [TEXT…]` runs the rows whose names contain any of the texts; `$`
//! marks a name's end. `--ours` leaves the peers out, and `--sizes` runs the rows that have none. The peers run in the
//! `python3` on the path, which needs `requirements.txt`. The `process` and `video` rows need `FEWSHOT_DATA`.

use std::collections::BTreeMap;
use std::error::Error;
use std::process::{Command, Stdio};

use fewshot_benches::Work;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// For each row, each peer's figure and name, least first.
type Figures = BTreeMap<String, Vec<(f64, String)>>;

fn main() -> Result<()> {
    fewshot_nn::keep_freed_memory();
    let (flags, texts): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with("--"));
    let [ours_only, sizes] = ["--ours", "--sizes"].map(|name| flags.iter().any(|flag| flag == name));
    let with_peers = !ours_only && !sizes;
    let is_wanted = |name: &str| texts.is_empty() || texts.iter().any(|text| format!("{name}$").contains(text));
    let mut rows = if sizes { fewshot_benches::sizes() } else { fewshot_benches::compared() };
    rows.retain(|work| is_wanted(&work.name));
    let group = |work: &Work| work.name.split(' ').next().unwrap_or_default().to_owned();

    println!("| Work | Ours | Best peer | Its figure | Ratio |\n|---|--:|---|--:|--:|");
    for rows in rows.chunk_by(|a, b| group(a) == group(b)) {
        let peers = if with_peers { run_script("speed.py", &group(&rows[0]))? } else { Figures::new() };
        for work in rows {
            let peers = peers.get(work.name.split(';').next().unwrap_or_default());
            print_row(&work.name, median_ms(work), peers.map_or(&[], Vec::as_slice));
        }
    }
    for (_, script) in
        [("process", "processes.py"), ("video", "video.py")].iter().filter(|(group, _)| with_peers && is_wanted(group))
    {
        for (name, mut figures) in run_script(script, &build_monitor()?)? {
            let ours = figures.iter().position(|figure| figure.1 == "ours").ok_or("a row lacks our figure")?;
            print_row(&name, figures.remove(ours).0, &figures);
        }
    }
    Ok(())
}

/// The ratio is to the best peer.
fn print_row(name: &str, ours: f64, peers: &[(f64, String)]) {
    match peers.first() {
        Some((theirs, peer)) => println!("| {name} | {ours:.3} | {peer} | {theirs:.3} | {:.2}× |", theirs / ours),
        None => println!("| {name} | {ours:.4} | | | |"),
    }
}

/// Over as many runs as fill a second, and at least three unless they are very long.
fn median_ms(work: &Work) -> f64 {
    let mut timer = (work.prepare)();
    let mut times = timer(1);
    if times[0].as_secs() < 4 {
        times = timer(((1.0 / times[0].as_secs_f64()) as usize).max(3));
    }
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3 / work.items as f64
}

/// Gives the program's path.
fn build_monitor() -> Result<String> {
    let arguments = ["build", "--release", "--workspace", "--example", "monitor", "--message-format", "json"];
    let messages = json_lines(Command::new(env!("CARGO")).args(arguments))?;
    Ok(messages.iter().find_map(|message| message["executable"].as_str()).ok_or("cargo built no program")?.into())
}

fn run_script(script: &str, argument: &str) -> Result<Figures> {
    let script = format!("{}/peers/{script}", env!("CARGO_MANIFEST_DIR"));
    let mut figures = Figures::new();
    for line in json_lines(Command::new("python3").args([&script, argument]))? {
        let text = |key: &str| line[key].as_str().unwrap_or_default().to_owned();
        let figure = line["ms"].as_f64().or(line["megabytes"].as_f64()).ok_or("a line has no figure")?;
        figures.entry(text("work")).or_default().push((figure, text("peer")));
    }
    figures.values_mut().for_each(|figures| figures.sort_by(|a, b| a.0.total_cmp(&b.0)));
    Ok(figures)
}

fn json_lines(command: &mut Command) -> Result<Vec<serde_json::Value>> {
    let output = command.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("{command:?} failed").into());
    }
    Ok(serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<serde_json::Result<_>>()?)
}
