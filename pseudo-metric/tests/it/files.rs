use std::fs;
use std::path::Path;

use proptest::prelude::*;
use pseudo_metric::metric::FidStatistics;
use pseudo_metric::ndarray::{Array2, Axis, array};
use pseudo_metric::{Origin, Ranker, Ranking, Result, Table, Tables};
use tempfile::TempDir;

use crate::scene::Scene;

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("p")).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Table> {
    Table::read(folder(&[("table", bytes.as_ref())]).path().join("table"))
}

fn npy(kind: &str, order: &str, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = format!("{:117}\n", format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': {shape}, }}"));
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.bytes()).chain(data).collect()
}

fn names(names: &str) -> Option<Vec<String>> {
    (!names.is_empty()).then(|| names.split('|').map(String::from).collect())
}

#[test]
fn text_tables_as_people_save_them() {
    let utf16: Vec<u8> =
        "\u{feff}a\tb\r\n0.25\t0.75\r\n1\t0\r\n0.5\t0.5\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (text, ids, columns) in [
        (&b"0.25,0.75\n1,0\n0.5,0.5"[..], "", ""),
        (b"0,1\n0.25,0.75\n1.0,0.0\n0.5,0.5\n", "", "0|1"),
        (b",0,1\n0,0.25,0.75\n1,1.0,0.0\n2,0.5,0.5\n", "0|1|2", "0|1"),
        (b"0,0.25,0.75\n1,1.0,0.0\n2,0.5,0.5\n", "0|1|2", ""),
        (
            b",Unnamed: 0,path,a,b\n0,0,x.png,0.25,0.75\n1,1,y.png,1,0\n2,2,\"z, 1.png\",.5,.5\n",
            "x.png|y.png|z, 1.png",
            "a|b",
        ),
        (b"x.png,0.25,0.75\ny.png,1,0\nz.png,0.5,0.5\n", "x.png|y.png|z.png", ""),
        (b"\xef\xbb\xbfa;b;\r\n0,25;0,75;\r\n;;\r\n1;0;\r\n\r\n0,5;5,0E-01;\r\n", "", "a|b"),
        (b"sep=;\n0,25;0,75\n1;0\n0,5;0,5\n", "", ""),
        (b"\"0,25\", 0.75\r1, 0\r0.5, 0.5\r", "", ""),
        (b"# a b\n2.5e-01 7.5e-01\n1.0e+00  0.0e+00\n5.0e-01 5.0e-01\n", "", "a|b"),
        (b"answer,frame,path,id\npath,0.25,0.75,x\nframe,1,0,y\npath,0.5,0.5,z\n", "x|y|z", "frame|path"),
        (&utf16, "", "a|b"),
        (b"Run 3,\n,\na,b\n0.25,0.75\n1,0\n0.5,0.5\n", "", "a|b"),
        (b"# Saved: today\n# By: a script\na, b\n0.25, 0.75\n1, 0\n0.5, 0.5\n", "", "a|b"),
        (b"Run 3, camera A\na;b\n0,25;0,75\n1;0\n0,5;0,5\n", "", "a|b"),
        (b"Run 3,,\n,0,1\n0,0.25,0.75\n1,1.0,0.0\n2,0.5,0.5\n", "0|1|2", "0|1"),
    ] {
        let expected = Table {
            values: array![[0.25, 0.75], [1.0, 0.0], [0.5, 0.5]],
            ids: names(ids),
            columns: names(columns),
            first_empty_row: None,
        };
        assert_eq!(
            Table { first_empty_row: None, ..read(text).unwrap() },
            expected,
            "{}",
            String::from_utf8_lossy(text)
        );
    }
    for text in ["0\n0.25\n0.5\n", "p\n0,25\n0,5\n", "p of fault\n0.25\n0.5\n", "0.25\n0.5", "Run 3\n\np\n0,25\n0,5\n"]
    {
        assert_eq!(read(text).unwrap().values, array![[0.25], [0.5]], "{text}");
    }
    assert_eq!(read("0,1\n1,0\n1,0\n").unwrap().values, array![[0.0, 1.0], [1.0, 0.0], [1.0, 0.0]]);
}

#[test]
fn npy_in_any_type_and_order() {
    for file in [
        npy("<f4", "False", "(2, 3)", [1_f32, 2.0, 3.0, 4.0, 5.0, 6.0].into_iter().flat_map(f32::to_le_bytes)),
        npy(">f8", "True", "(2, 3)", [1_f64, 4.0, 2.0, 5.0, 3.0, 6.0].into_iter().flat_map(f64::to_be_bytes)),
        npy("<i8", "False", "(2, 3, 1, 1)", (1..=6_i64).flat_map(i64::to_le_bytes)),
    ] {
        assert_eq!(read(file).unwrap().values, array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    }
    assert_eq!(read(npy("|u1", "False", "(2,)", [7, 9])).unwrap().values, array![[7.0], [9.0]]);
}

#[test]
fn faults_are_named_with_their_place() {
    for (file, expected) in [
        (b"a,b\n1,2\n3,oops\n".to_vec(), "line 3, column 2: `oops` is not a number"),
        (b"a,b\n1,2\n3,\n".to_vec(), "line 3, column 2: an empty cell"),
        (b"a,b\n1,2\n3\n".to_vec(), "line 3, against the first line: found 1 cells"),
        (b"a,b\n1,2\n3,nan\n".to_vec(), "row 2, column 2 is NaN"),
        (b"0.5,\n1,2\n3,4\n".to_vec(), "line 1, column 2: an empty cell"),
        (b"0.5,NA\n1,2\n3,4\n".to_vec(), "line 1, column 2: `NA`"),
        (b"a,b\n1,2\n3,\"1,234\"\n".to_vec(), "`1,234` is not a number"),
        (b"\n".to_vec(), "found 0 rows"),
        (b"PK\x03\x04".to_vec(), "zip archive"),
        (npy("<f4", "False", "(100000, 100000)", []), "the limit is 536870912"),
        (npy("<f4", "False", "(100000, 5000)", [0; 8]), "table: "),
        (npy("<f2", "False", "(1,)", [0; 2]), "astype"),
        (npy("|u1", "False", "(1, 2, 2)", [0; 4]), "its shape is [1, 2, 2]"),
        (npy("<f4", "False", &"(".repeat(60), []), "plain array"),
    ] {
        let message = read(file).unwrap_err().to_string();
        assert!(message.contains(expected), "`{message}` lacks `{expected}`");
    }
}

#[test]
fn saved_tables_read_back_and_hold_no_formula() {
    let table = Table {
        values: array![[0.1, -2e-9], [3.0, 4.0], [5.0, 6.0]],
        ids: names("=1+1.png|'=a.png|火, \"b\".png"),
        columns: None,
        first_empty_row: None,
    };
    let folder = folder(&[]);
    for name in ["table.csv", "table.npy"] {
        table.save(folder.path().join(name)).unwrap();
        assert_eq!(Table { columns: None, ..Table::read(folder.path().join(name)).unwrap() }, table);
    }
    assert!(fs::read_to_string(folder.path().join("table.csv")).unwrap().contains("\n'=1+1.png,"));
}

fn open(folder: &Path) -> Result<Tables> {
    Tables::open(folder.join("features"), folder.join("p"))
}

fn rank(folder: &Path) -> Result<Ranking> {
    let tables = open(folder)?;
    let mut ranker = Ranker::params().fit(tables.features())?;
    tables.add_to(&mut ranker)?;
    ranker.rank()
}

#[test]
fn tables_join_by_image_and_class_name() {
    let (scene, folder) = (Scene::new(&[30; 3], 1.0), folder(&[("p/._best.csv", b"\0"), ("p/notes.txt", b"")]));
    let save = |name: &str, values, ids: Vec<String>, columns| {
        Table { values, ids: Some(ids), columns: names(columns), first_empty_row: None }
            .save(folder.path().join(name))
            .unwrap();
    };
    save("features", scene.features.clone(), (0..90).map(|n| format!("f{n}.jpg")).collect(), "");
    for (turn, candidate) in scene.candidates().into_iter().enumerate() {
        let rows: Vec<usize> = (0..90).map(|row| (row * 7 + turn) % 90).collect();
        let (columns, header) = if turn % 2 == 0 { ([0, 1, 2], "a|b|c") } else { ([2, 0, 1], "c|a|b") };
        let values = candidate.probabilities().select(Axis(0), &rows).select(Axis(1), &columns);
        save(
            &format!("p/{}.csv", candidate.name()),
            values,
            rows.iter().map(|n| format!("out/f{n}_fake_B.png")).collect(),
            header,
        );
    }
    assert_eq!(rank(folder.path()).unwrap().ranking, scene.rank(Ranker::params()).ranking);

    for (ids, header, expected) in [(1..91, "a|b|c", "nothing for `f0.jpg`"), (0..90, "a|b|z", "`c` is not one of")] {
        save("p/z.csv", Array2::from_elem((90, 3), 1.0 / 3.0), ids.map(|n| format!("f{n}.png")).collect(), header);
        let message = rank(folder.path()).unwrap_err().to_string();
        assert!(message.contains("z.csv") && message.contains(expected), "{message}");
    }
}

#[test]
fn a_heading_names_its_class_in_any_case_and_alone() {
    let tables = [("cold,hot", "0.75,0.25"), ("HOT,Cold", "0.25,0.75"), ("cold", "0.75"), ("hot", "0.25")]
        .map(|(header, row)| [header, row, row, row, row].join("\n"));
    let [both, upper, cold, hot] = tables.each_ref().map(String::as_bytes);
    for [a, b] in [[both, upper], [both, cold], [both, hot], [cold, both], [hot, both]] {
        let folder = folder(&[("features", b"1.5\n2.5\n8.5\n9.5\n"), ("p/a.csv", a), ("p/b.csv", b)]);
        let tables = open(folder.path()).unwrap();
        let mut ranker = Ranker::params().fit(tables.features()).unwrap();
        tables.add_to(&mut ranker).unwrap();
        let read: Vec<_> = ranker.candidates().map(|candidate| candidate.probabilities()).collect();
        assert_eq!(read[0], read[1], "{}", String::from_utf8_lossy(&[a, b].concat()));
    }
}

#[test]
fn an_order_that_cannot_be_known_is_refused() {
    let features = b"1.5\n2.5\n8.5\n9.5\n";
    for (first, other) in [
        (&b"w,0.1\nx,0.2\ny,0.8\nz,0.9\n"[..], &b"x,0.2\nw,0.1\ny,0.8\nz,0.9\n"[..]),
        (b"0.1\n0.2\n0.8\n0.9\n", b",p\n3,0.9\n2,0.8\n1,0.2\n0,0.1\n"),
    ] {
        let folder = folder(&[("features", features), ("p/a.csv", first), ("p/b.csv", other)]);
        assert!(rank(folder.path()).unwrap_err().to_string().contains("order"));
    }
}

#[test]
fn labels_as_names_or_numbers_in_any_order() {
    let labels = |text: &[u8]| {
        let predictions = b"no fault,crack\n0.5,0.5\n0.5,0.5\n0.5,0.5\n";
        let folder =
            folder(&[("features", b"id,f\nx.png,1\ny.png,2\nz.png,3\n"), ("p/a.csv", predictions), ("labels", text)]);
        let (tables, path) = (open(folder.path()).unwrap(), folder.path().join("labels"));
        (tables.target().read_labels(&path), tables.target().read_known_labels(&path))
    };
    for text in [
        &b"crack\nno fault\ncrack\n"[..],
        b"1\n0\n1\n",
        b"Run 3\n\nLabel\nCRACK\nNo Fault\ncrack\n",
        b"Run 3\nfile,label\nz.jpg,crack\ny.jpg,no fault\nx.jpg,crack\n",
        b"0\n1\n0\n1\n",
        b"state\n1.0e+00\n0.0\n1\n",
        b",0\n0,1\n1,0\n2,1\n",
        b"\xef\xbb\xbflabel;file\r\ncrack;z.png\r\n;\r\ncrack;x.png\r\nno fault;y.png\r\n",
        b"z.jpg,crack\ny.jpg,no fault\nx.jpg,crack\n",
        &npy("<i8", "False", "(3,)", [1_i64, 0, 1].into_iter().flat_map(i64::to_le_bytes)),
    ] {
        assert_eq!(labels(text).0.unwrap(), [1, 0, 1], "{}", String::from_utf8_lossy(text));
    }
    for text in [&b"z.png,crack\n"[..], b"z.png,crack\nz.png,crack\n", b"row,label\n2,1\n", b"-1\n-1\n1\n"] {
        assert_eq!(labels(text).1.unwrap(), [(2, 1)]);
    }
    for (text, cause) in [(&b"z.png,crack\nz.png,no fault\n"[..], "two classes"), (b"w.png,crack\n", "`w.png` is not")]
    {
        assert!(labels(text).1.unwrap_err().to_string().contains(cause));
    }
    assert!(labels(b"crack\ndent\ncrack\n").0.unwrap_err().to_string().contains("`dent` is not one of"));
    assert!(labels(b"1\n2\n1\n").0.is_err() && labels(b"1\n0\n").0.is_err() && labels(b"w.png,crack\n").1.is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 10_000, rng_seed: prop::test_runner::RngSeed::Fixed(0), ..Default::default() })]

    #[test]
    fn a_damaged_table_is_an_error_or_finite_numbers(
        binary: bool,
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), prop::sample::select(&b",;\n\" 09(-"[..])]), 1..4),
        cut in prop::option::weighted(0.2, any::<prop::sample::Index>()),
    ) {
        let text = b",id,a,b\n0,x.png,0.25,0.75\n1,y.png,1,0\n2,z.png,0.5,0.5\n".to_vec();
        let mut file = if binary { npy("<f8", "True", "(3, 2)", [63; 48]) } else { text };
        damage.iter().for_each(|(place, byte)| *place.get_mut(&mut file) = *byte);
        file.truncate(cut.map_or(file.len(), |cut| cut.index(file.len())));
        let folder = folder(&[("features", b"1.5\n2.5\n3.5\n"), ("p/a.csv", b"0.1\n0.2\n0.3\n"), ("table", &file)]);
        let (path, tables) = (folder.path().join("table"), open(folder.path())?);
        prop_assert!(Table::read(&path).ok().is_none_or(|table| table.values.iter().all(|value| value.is_finite())));
        prop_assert!(tables.target().read_labels(&path).ok().is_none_or(|labels| labels.len() == 3));
        prop_assert!(tables.target().read_known_labels(&path).ok().is_none_or(|labels| labels.len() <= 3));
        prop_assert!(FidStatistics::load(&path).is_err());
    }
}

#[test]
fn a_row_of_nan_from_pandas_is_named_by_its_line() {
    let folder = folder(&[("features.csv", b"1,2\n3,4\n5,7\n9,1\n"), ("p/best.csv", b"a,b\n0.5,0.5\n,\n1,0\n0,1\n")]);
    let tables = Tables::open(folder.path().join("features.csv"), folder.path().join("p")).unwrap();
    let error = tables.add_to(&mut Ranker::params().fit(tables.features()).unwrap()).unwrap_err().to_string();
    assert!(error.contains("best.csv") && error.contains("line 3 is empty"), "{error}");
}

#[test]
fn features_through_another_window_or_network_are_not_compared() {
    let (features, halves) = (&b"1.5\n2.5\n8.5\n9.5\n"[..], &b"0.5\n0.5\n0.5\n0.5\n"[..]);
    let folder =
        folder(&[("features", features), ("source", features), ("p/a.csv", halves), ("p/untranslated.csv", halves)]);
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("f")).unwrap();
    fs::write(path("f/a.csv"), features).unwrap();
    let read = |file: &str, network: &str, window| {
        Origin { network: network.into(), window }.save_beside(path(file)).unwrap();
        let tables = open(folder.path()).unwrap().candidate_features(path("f"));
        tables.read_source(path("source")).map(drop).map_err(|error| error.to_string())
    };
    read("source", "one", Some([10.0, 20.0])).unwrap();
    assert!(read("f/a.csv", "one", Some([30.0, 60.0])).unwrap_err().contains("window 30 to 60"));
    assert!(read("f/a.csv", "another", None).unwrap_err().contains("from another"));
    read("f/a.csv", "one", None).unwrap();
    assert!(read("features", "one", Some([0.0, 9.0])).unwrap_err().contains("window 0 to 9"));
    read("features", "one", Some([10.0, 20.0])).unwrap();
}

#[test]
fn numbered_class_folders_need_the_order_of_the_columns() {
    let folder = folder(&[]);
    let mut names = Vec::from_iter((0..12).map(|number| number.to_string()));
    names.sort();
    let ids = Some(Vec::from_iter(names.iter().map(|name| format!("{name}/{name}.png"))));
    let frame = fewshot_core::Image::new(1, 1, 1, fewshot_core::augment::Pixels::U8(vec![0])).unwrap();
    for id in ids.iter().flatten().map(|id| folder.path().join("truth").join(id)) {
        fs::create_dir_all(id.parent().unwrap()).unwrap();
        fs::write(id, frame.to_png().unwrap()).unwrap();
    }
    let table = Table { values: Array2::eye(12), ids, ..Default::default() };
    ["features", "p/a.npy"].iter().for_each(|name| table.save(folder.path().join(name)).unwrap());
    let (tables, truth) = (open(folder.path()).unwrap(), folder.path().join("truth"));
    assert!(tables.target().read_labels(&truth).unwrap_err().to_string().contains("torchvision's order"));
    assert!(tables.clone().classes(names[1..].to_vec()).is_err());
    assert_eq!(tables.classes(names).unwrap().target().read_labels(&truth).unwrap(), Vec::from_iter(0..12));
}
