//! Mock cameras on the loopback address, which fail again and again.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use jpeg_encoder::{ColorType, Encoder};

use super::{Running, SIDE, STATES, levels, trained};

const CAMERAS: usize = 4;
const FAULTS: usize = 50;
/// The frames that must be classified in each half of a visit: over twice the hold, whatever is still on its way.
const FRAMES: usize = 8;

/// The states in the two halves of a visit. So there are changes within a visit, across a fault, and neither.
fn script(visit: usize) -> [usize; 2] {
    [[0, 0], [0, 1], [0, 0], [1, 0], [0, 1]][visit % 5]
}

/// Plays the script. It goes by the frames that the watch has classified, so a busy machine only makes it slower.
fn serve(mut listener: TcpListener, classified: &AtomicUsize) -> io::Result<()> {
    let address = listener.local_addr()?;
    let stall = |client: &mut TcpStream| drop(io::copy(client, &mut io::sink()));
    for visit in 0..=FAULTS {
        let mut client = listener.accept()?.0;
        BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
        client.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=frame\r\n\r\n")?;
        let mut seeds = 0..;
        // The last visit goes on until the watch is stopped.
        for (state, frames) in script(visit).into_iter().zip([FRAMES, if visit < FAULTS { FRAMES } else { usize::MAX }])
        {
            let before = classified.load(Ordering::Relaxed);
            while classified.load(Ordering::Relaxed) - before < frames {
                let (mut jpeg, levels) = (Vec::new(), levels(state, seeds.next().unwrap()));
                Encoder::new(&mut jpeg, 100).encode(&levels, SIDE as u16, SIDE as u16, ColorType::Luma).unwrap();
                let header = format!("--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len());
                client.write_all(&[header.as_bytes(), &jpeg, b"\r\n"].concat())?;
                thread::sleep(Duration::from_millis(25));
            }
        }
        match visit % 3 {
            0 => {}
            1 => stall(&mut client),
            _ => {
                drop((client, listener));
                thread::sleep(Duration::from_millis(500));
                listener = TcpListener::bind(address)?;
            }
        }
    }
    Ok(())
}

/// The resident kilobytes, open files and threads of a process, and its children.
fn usage(process: u32) -> ([usize; 3], Vec<String>) {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let memory = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    let [files, threads] = ["fd", "task"].map(|name| fs::read_dir(format!("/proc/{process}/{name}")).unwrap().count());
    let is_child = |other: &String| {
        fs::read_to_string(format!("/proc/{other}/status"))
            .is_ok_and(|status| status.contains(&format!("PPid:\t{process}\n")))
    };
    let all = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name().display().to_string());
    ([memory, files, threads], all.filter(is_child).collect())
}

#[test]
#[ignore = "needs ffmpeg and over a minute"]
fn two_hundred_drops_stalls_and_restarts_lose_no_change_and_leak_nothing() {
    let folder = trained();
    let cameras = [(); CAMERAS].map(|()| {
        let (listener, classified) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
        let (address, count) = (listener.local_addr().unwrap().to_string(), classified.clone());
        thread::spawn(move || serve(listener, &count));
        (address, classified)
    });
    let addresses: Vec<_> =
        cameras.iter().map(|(address, _)| format!("http://user:open-sesame@{address}/video")).collect();
    let mut watch = Running::start(&folder, &format!("{} --frames --hold 3 --timeout 2", addresses.join(" ")));

    let mut expected = Vec::new();
    let mut state = None;
    for visit in 0..=FAULTS {
        expected.extend(["lost", "resumed"].iter().filter(|_| visit > 0));
        expected
            .extend(script(visit).into_iter().filter(|&new| state.replace(new) != Some(new)).map(|new| STATES[new]));
    }
    let (mut events, mut usages) = ([(); CAMERAS].map(|()| Vec::new()), Vec::new());
    while events.iter().any(|events| events.len() < expected.len()) {
        let line = watch.next();
        assert!(!line.to_string().contains("sesame"));
        let camera =
            cameras.iter().position(|(address, _)| line["source"] == format!("http://***@{address}/video")).unwrap();
        match line["event"].as_str().unwrap() {
            "frame" => drop(cameras[camera].1.fetch_add(1, Ordering::Relaxed)),
            kind => {
                events[camera].push(if kind == "change" { line["class"].as_str().unwrap() } else { kind }.to_owned());
                assert_eq!(events[camera], expected[..events[camera].len()], "camera {camera}");
                usages.push(usage(watch.process.id()));
            }
        }
    }
    let (_, decoders) = usage(watch.process.id());
    assert!(!watch.stop().contains("sesame"));
    assert!(decoders.len() == CAMERAS && decoders.iter().all(|ffmpeg| !fs::exists(format!("/proc/{ffmpeg}")).unwrap()));

    let quarters: Vec<_> = usages.chunks(usages.len().div_ceil(4)).collect();
    let [early, late] =
        [quarters[0], quarters[3]].map(|part| [0, 1, 2].map(|n| part.iter().map(|usage| usage.0[n]).max().unwrap()));
    let changes = CAMERAS * (expected.len() - 2 * FAULTS);
    println!(
        "{changes} changes; most kB, open files and threads in the first quarter {early:?}, and in the last {late:?}"
    );
    // Starting ffmpeg takes a few files for a moment. A leak would take one for each of 150 faults.
    assert!(late[0] < early[0] + 2000 && late[1] < early[1] + 16 && late[2] < early[2] + 4);
    assert!(usages.iter().all(|(_, children)| children.len() <= CAMERAS));
}
