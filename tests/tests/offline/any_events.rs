//! The profilers of any events, on scripted ones. Each has the fields `id`, `ret` and `compat`.

use prof_core::report::Report;
use prof_core::source::RecordData;
use prof_core::{Gap, GapCause, Nanos};
use prof_tests::Rows;
use prof_tests::replay::{Script, rows};
use serde_json::{Value, json};

/// Each is a time, a name, a thread, and the first two fields.
type Fired<'a> = &'a [(u64, &'a str, u32, i64, i64)];

fn script(events: Fired) -> Script {
    let mut script = Script::default();
    script.born(7, 7, "seven", 1).born(8, 8, "it's \"8\"", 1).runs(7);
    for &(time, name, tid, id, ret) in events {
        script.at(time).tracepoint(name, tid, [id, ret, 0]);
    }
    script.at(1_000).wakeup(8);
    script
}

fn run(line: &str, events: Fired) -> Rows {
    rows(&script(events).run(line).unwrap())
}

fn table(rows: &Rows, name: &str, fields: &str) -> Value {
    rows.of(name)
        .0
        .iter()
        .map(|row| fields.split(' ').map(|field| row[field].clone()).collect::<Value>())
        .collect()
}

fn notes(reports: &[Report]) -> String {
    reports
        .iter()
        .filter_map(|report| if let Report::Note(text) = report { Some(&**text) } else { None })
        .collect()
}

const SIZES: Fired =
    &[(10, "a:b", 7, 1, 5), (20, "a:b", 8, 2, 40), (30, "a:b", 7, 1, 6), (250, "a:b", 7, 0, 7)];

#[test]
fn top_sums_by_an_expression_and_sorts_by_top_by() {
    let rows = run(
        r#"top -e 'a:b/ret>id+3/key=id&1/printkey=printf("k%d",key)/top-add=1/top-by=ret/'"#,
        SIZES,
    );
    assert_eq!(table(&rows, "top", "key 1 ret"), json!([["k0", 2, 47], ["k1", 2, 11]]));
    assert_eq!(
        table(&run("top -e a:b --only-comm", SIZES), "top", "name b"),
        json!([["seven", 3], ["it's \"8\"", 1]])
    );
}

#[test]
fn an_event_that_divides_by_zero_is_left_out_and_that_is_said_once() {
    let reports = script(&[SIZES, SIZES].concat()).run("num-dist -e 'a:b//num=(ret/id)/'").unwrap();
    assert_eq!(table(&rows(&reports), "numbers", "count total max"), json!([[6, 62, 20]]));
    assert_eq!(notes(&reports).matches("divides by zero").count(), 1);
}

#[test]
fn hrcount_puts_each_event_in_its_period() {
    let mut script = script(
        &SIZES
            .iter()
            .map(|&(time, name, tid, id, ret)| (time * 10, name, tid, id, ret))
            .collect::<Vec<_>>(),
    );
    let rows = rows(&script.at(3_999).wakeup(8).run("hrcount -e a:b --period 1us").unwrap());
    assert_eq!(rows.of("counts").only()["counts"], json!([3, 0, 1, 0]));
}

#[test]
fn sql_keeps_names_and_values_as_data_and_sees_one_window() {
    let line = r#"sql -e "a:b//alias=x;DROP/" --query 'SELECT _comm c, sum(ret) s FROM "x;DROP" GROUP BY 1 ORDER BY 2'"#;
    let rows = rows(&script(SIZES).run_every(200, line).unwrap());
    assert_eq!(
        table(&rows, "row", "c s"),
        json!([["seven", 11], ["it's \"8\"", 40], ["seven", 7]])
    );
    assert!(
        script(SIZES)
            .run("sql -e a:b --query 'SELECT nope FROM b'")
            .unwrap_err()
            .to_string()
            .contains("nope")
    );
}

#[test]
fn a_gap_never_becomes_a_leak() {
    let events: Fired = &[
        (10, "k:new", 7, 100, 1),
        (20, "k:new", 7, 200, 20),
        (30, "k:free", 8, 100, 0),
        (70, "k:new", 7, 300, 300),
    ];
    let line = "kmemleak --alloc k:new//ptr=id/size=ret/ --free k:free//ptr=id/";
    // The made-up kernel has each event in and out of scope, and a free may be anywhere.
    let events: Vec<_> = events
        .iter()
        .map(|&(time, name, tid, id, ret)| {
            (time, if name == "k:free" { "unscoped:k:free" } else { name }, tid, id, ret)
        })
        .collect();
    assert_eq!(table(&run(line, &events), "leaks", "bytes unknown_bytes"), json!([[320, null]]));
    let gap =
        Gap { cpu: None, events: 1, start: Nanos(40), end: Nanos(50), cause: GapCause::Traced };
    let rows = rows(&script(&events).at(40).record(RecordData::Gap(gap.into())).run(line).unwrap());
    assert_eq!(table(&rows, "leaks", "bytes unknown_bytes"), json!([[300, 20]]));
}

#[test]
fn nested_pairs_form_a_tree_for_each_thread() {
    let events: Fired = &[
        (10, "f:in", 7, 0, 0),
        (11, "g:in", 8, 0, 0),
        (20, "g:in", 7, 0, 0),
        (25, "g:out", 7, 0, 0),
        (30, "g:in", 7, 0, 0),
        (50, "f:out", 7, 0, 0),
        (111, "g:out", 8, 0, 0),
    ];
    let rows = run("nested-trace -e f:in,f:out -e g:in,g:out", events);
    assert_eq!(
        table(&rows, "pair", "path total_ns"),
        json!([[["f:in"], 40], [["f:in", "g:in"], 5], [["g:in"], 100]])
    );
    assert_eq!(rows.of("unmatched").sum("dropped"), 1);
}

#[test]
fn a_cycle_pairs_an_event_with_the_next_that_its_role_allows() {
    let pairs = |line| table(&run(line, SIZES), "pair", "calls total_ns");
    assert_eq!(pairs("multi-trace -e a:b --cycle"), json!([[3, 240]]));
    assert_eq!(pairs("multi-trace -e a:b//role=id/ --cycle"), json!([[1, 10]]));
    assert_eq!(pairs("multi-trace -e a:b --cycle -k id%2"), json!([[2, 250]]));
    let unpaired =
        run(r#"multi-trace -e 'a:b//key=id/printkey=printf("%x",key)/' -e a:c --impl pair"#, SIZES);
    assert_eq!(table(&unpaired, "unpaired", "key start_ns"), json!([[2, 20], [1, 30], [0, 250]]));
}

#[test]
fn detail_reaches_around_a_pair_and_thins_it_out() {
    let mut events = vec![(100, "a:in", 7, 0, 0), (200, "a:out", 7, 0, 0)];
    events.extend([50, 90, 101, 102, 150, 210, 300].map(|time| (time, "a:other", 8, 0, 0)));
    let listed = |options| {
        run(&format!("multi-trace -e a:in -e a:out,a:other//untraced/ {options}"), &events)
            .of("event")
            .column("time_ns")
    };
    assert_eq!(listed("--than 0 --detail=-20,+20"), [90, 100, 101, 102, 150, 200, 210]);
    assert_eq!(listed("--lower 101 --detail=hide<5"), [100, 102, 150, 200]);
    assert_eq!(listed("--only-than 99 --detail=sametid,1,+200"), [100, 200]);
    assert_eq!(
        run("multi-trace -e a:in -e a:out --only-than 100", &events).of("pair"),
        Rows::default()
    );
}

#[test]
fn a_heat_map_has_every_value_once() {
    for line in ["num-dist -e a:b//num=ret/", "multi-trace -e a:b --cycle"] {
        let reports = script(SIZES).run_every(100, &format!("{line} --heatmap x.svg")).unwrap();
        let map = reports
            .iter()
            .find_map(|report| if let Report::Heatmap(map) = report { Some(map) } else { None });
        let drawn: u64 =
            map.unwrap().panels.iter().flat_map(|(_, cells)| cells).map(|cell| cell.count).sum();
        assert_eq!(
            drawn,
            rows(&reports).of("numbers").sum("count") + rows(&reports).of("pair").sum("calls")
        );
        assert!(drawn >= 3);
    }
}
