//! Mock network cameras on the loopback address.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use fewshot_core::source::{Arrival, Video, VideoParams};
use fewshot_core::stream::EventKind::{Change, Lost, Resumed};
use fewshot_core::stream::Stream;
use jpeg_encoder::{ColorType, Encoder};

use crate::scenes::{SIDE, bytes, model, scene};
use crate::videos::encode;

const PASSWORD: &str = "open-sesame";
const MULTIPART: &str = "HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=frame\r\n\r\n";

/// Serves so many visits, each with its number, and then refuses any more.
fn camera(
    path: &str,
    visits: usize,
    serve: impl Fn(usize, &mut TcpStream) -> io::Result<()> + Send + 'static,
) -> VideoParams {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://user:{PASSWORD}@{}/{path}?key={PASSWORD}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (visit, mut client) in listener.incoming().map(Result::unwrap).take(visits).enumerate() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let _ = serve(visit, &mut client);
        }
    });
    Video::params(address)
}

fn jpeg(state: usize, seed: u64) -> Vec<u8> {
    let mut jpeg = Vec::new();
    Encoder::new(&mut jpeg, 100).encode(bytes(&scene(state, seed)), SIDE as u16, SIDE as u16, ColorType::Luma).unwrap();
    jpeg
}

fn send_part(client: &mut TcpStream, jpeg: &[u8]) -> io::Result<()> {
    write!(client, "--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len())?;
    client.write_all(&[jpeg, b"\r\n"].concat())
}

fn send_file(client: &mut TcpStream, kind: &str, file: &[u8]) -> io::Result<()> {
    write!(client, "HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n", file.len())?;
    client.write_all(file)
}

/// Says nothing until the other side hangs up.
fn stall(client: &mut TcpStream) -> io::Result<()> {
    io::copy(client, &mut io::sink()).map(drop)
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_camera_that_hangs_up_or_stalls_is_opened_again_until_it_is_given_up() {
    let video = camera("video", 3, |visit, client| {
        client.write_all(MULTIPART.as_bytes())?;
        for seed in 0..30 {
            send_part(client, &jpeg(visit, seed))?;
            thread::sleep(Duration::from_millis(40));
        }
        if visit == 1 { stall(client) } else { Ok(()) }
    });
    let video = video.timeout(Duration::from_secs(2)).give_up_after(Duration::from_secs(6));
    let mut stream = Stream::params(Arc::new(model())).video(true).start().unwrap();
    let (mut kinds, mut messages) = (Vec::new(), format!("{video:?}"));
    for arrival in video.open().unwrap() {
        let (events, problem) = arrival.map_or_else(|error| (Vec::new(), Some(error)), |arrival| stream.take(arrival));
        kinds.extend(events.iter().map(|event| event.kind));
        messages.extend(problem.map(|problem| format!("\n{problem}")));
    }
    assert_eq!(kinds, [Change, Lost, Resumed, Change, Lost, Resumed, Change, Lost], "{messages}");
    assert!(messages.lines().last().unwrap().contains("gave up") && !messages.contains(PASSWORD), "{messages}");
}

#[test]
#[ignore = "needs ffmpeg"]
fn an_address_that_never_works_is_soon_an_error_without_its_password() {
    let video = camera("video", 99, |_, client| client.write_all(b"HTTP/1.0 403 Forbidden\r\n\r\n"));
    let arrivals: Vec<_> = video.open().unwrap().collect();
    let text = format!("{arrivals:?}");
    assert!(arrivals.last().unwrap().is_err() && text.contains("403") && !text.contains(PASSWORD), "{text}");
}

#[test]
#[ignore = "needs ffmpeg"]
fn snapshots_are_polled_and_lose_nothing_in_between() {
    for path in ["now.jpg", "snapshot.cgi"] {
        let video = camera(path, 99, |visit, client| send_file(client, "image/jpeg", &jpeg(0, visit as u64)));
        let arrivals = video.poll_every(Duration::from_millis(100)).open().unwrap().map(Result::unwrap);
        let told: Vec<_> = arrivals.filter(|arrival| !matches!(arrival, Arrival::Silence { .. })).take(4).collect();
        assert!(told.iter().all(|arrival| matches!(arrival, Arrival::Frame { image: Ok(_), .. })), "{path}: {told:?}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_recording_at_an_address_plays_once() {
    let folder = tempfile::tempdir().unwrap();
    let file =
        fs::read(encode(&[], "-f lavfi -i testsrc=d=1:s=16x16 -pix_fmt gray -c:v ffv1", folder.path().join("run.mkv")))
            .unwrap();
    let video = camera("run.mkv", 99, move |_, client| send_file(client, "video/x-matroska", &file));
    let mut stream = Stream::new(Arc::new(model()));
    video.open().unwrap().take(200).for_each(|arrival| drop(stream.take(arrival.unwrap())));
    assert_eq!(stream.counts().total(), 25);
}

/// Each mock sends the start of a stream and then waits, so a frame comes only if ffmpeg does not ask for more.
#[test]
#[ignore = "needs ffmpeg"]
fn a_live_stream_starts_without_seconds_of_probing() {
    let folder = tempfile::tempdir().unwrap();
    let options = "-f lavfi -i testsrc=d=1:s=320x240 -f lavfi -i sine=d=1 -c:v libx264 -tune zerolatency -g 10";
    let second = fs::read(encode(&[], options, folder.path().join("run.ts"))).unwrap();
    let send = |bytes: Vec<u8>| {
        move |_, client: &mut TcpStream| {
            client.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &bytes[..]].concat()).and_then(|()| stall(client))
        }
    };
    let one_picture = camera("video", 1, |_, client| {
        // ffmpeg tells a format by its first 2 kB, which any real picture has.
        client
            .write_all(MULTIPART.as_bytes())
            .and_then(|()| send_part(client, &[jpeg(0, 0), vec![0; 4000]].concat()))?;
        stall(client)
    });
    let between_key_frames = second[188 * 30..].to_vec();
    for (name, video) in [
        ("TS", camera("ts", 1, send(second))),
        ("joined", camera("ts", 1, send(between_key_frames))),
        ("MJPEG", one_picture),
    ] {
        let (start, mut video) = (Instant::now(), video.open().unwrap());
        while !matches!(video.next(), Some(Ok(Arrival::Frame { .. }))) {
            assert!(start.elapsed() < Duration::from_secs(5), "{name}");
        }
    }
}
