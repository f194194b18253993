//! Times us and the peers in turn on the same work, and prints the ratios as a Markdown table.
//!
//! `cargo bench --bench peers -- [--ours] [TEXT…]` runs the rows whose names contain any of the texts. `--ours` leaves
//! the peers out. They run in the `python3` on the path, which needs `requirements.txt`.

use std::collections::BTreeMap;
use std::error::Error;
use std::process::{Command, Stdio};

use fewshot_benches::Work;

fn main() -> Result<(), Box<dyn Error>> {
    let (flags, texts): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with("--"));
    let mut rows = fewshot_benches::all();
    rows.retain(|work| texts.is_empty() || texts.iter().any(|text| format!("{}$", work.name).contains(text)));
    let group = |work: &Work| work.name.split(' ').next().unwrap_or_default().to_owned();

    println!("| Work | Ours, ms | Fastest peer | Its ms | Ratio |\n|---|--:|---|--:|--:|");
    for rows in rows.chunk_by(|a, b| group(a) == group(b)) {
        let peers =
            if flags.iter().any(|flag| flag == "--ours") { BTreeMap::new() } else { fastest_peers(&group(&rows[0]))? };
        for work in rows {
            let ours = median_ms(work);
            match peers.get(&work.name) {
                Some((ms, peer)) => println!("| {} | {ours:.3} | {peer} | {ms:.3} | {:.2}× |", work.name, ms / ours),
                None => println!("| {} | {ours:.3} | | | |", work.name),
            }
        }
    }
    Ok(())
}

/// Over at least three runs, and as many as fill a second.
fn median_ms(work: &Work) -> f64 {
    let mut timer = (work.prepare)();
    let mut times = timer(3);
    let more = (1.0 / times[2].as_secs_f64()) as usize;
    if more > 3 {
        times = timer(more);
    }
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3 / work.items as f64
}

/// For each row of a group, the least time and whose it is.
fn fastest_peers(group: &str) -> Result<BTreeMap<String, (f64, String)>, Box<dyn Error>> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/speed.py");
    let output = Command::new("python3").args([script, group]).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("speed.py {group} failed: is requirements.txt installed?").into());
    }
    let mut fastest = BTreeMap::new();
    for line in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>() {
        let line = line?;
        let text = |key: &str| line[key].as_str().unwrap_or_default().to_owned();
        let time = (line["ms"].as_f64().ok_or("a line of speed.py has no time")?, text("peer"));
        let best = fastest.entry(text("work")).or_insert(time.clone());
        if time.0 < best.0 {
            *best = time;
        }
    }
    Ok(fastest)
}
