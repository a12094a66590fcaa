//! Timelines.

use prof_core::{Cpu, Nanos};
use prof_tests::command::skip;
use prof_tests::number;
use prof_tests::simulator::Simulation;
use prost::Message;
use serde_json::{Value, json};

use crate::Folder;
use crate::recordings::record;

const HOSTILE: &str = "</script><b>&\"";

fn with_hostile_name() -> Folder {
    let folder = Folder::new();
    let lost = |line: &str| {
        if line.contains("100.009230") {
            format!("CPU:0 [LOST 3 EVENTS]\n{line}\n")
        } else {
            format!("{line}\n")
        }
    };
    folder.write(
        "trace",
        folder
            .text("data/tracefs.txt")
            .replace("io-1", HOSTILE)
            .lines()
            .map(lost)
            .collect::<String>(),
    );
    folder
}

#[test]
fn the_still_picture_has_lanes_an_axis_a_legend_and_gaps() {
    let folder = with_hostile_name();
    assert_eq!(folder.run("prof timeline --input trace -o t.svg").status, Some(0));
    let svg = folder.text("t.svg");
    for part in [
        ">CPU 0<",
        ">CPU 1<",
        ">Web Café 71<",
        ">&lt;/script&gt;&lt;b&gt;&amp;\" 72<",
        ">5 ms<",
        "D uninterruptible",
        "events lost",
    ] {
        assert!(svg.contains(part), "{part}");
    }
    // The run is 9.13 ms over 900 columns from 170. The sleep is from 1 ms to 5 ms, and the gap from 8.13 ms on.
    assert!(svg.contains("h393v18") && svg.contains(r#"class="gap" x="971""#), "{svg}");
    folder
        .run("prof timeline --input trace -o t.png")
        .assert_failed(1, &[".svg, .html or .pftrace"]);
    folder
        .run("prof timeline --input trace -o none.svg --filter nobody; ls none.svg")
        .assert_failed(2, &["nothing to draw", "No such file"]);
}

/// Opens the page, runs `script` in it, and returns what that returns.
pub(crate) fn in_browser(folder: &Folder, page: &str, script: &str) -> Option<Value> {
    if folder.run("command -v chromium").status != Some(0) {
        skip("chromium is not installed; Debian has it in chromium");
        return None;
    }
    let helpers = "const point = (type, time, row, more) => canvas.dispatchEvent(new (type == 'wheel' ? WheelEvent : PointerEvent)(type,
            { clientX: xOf(time), clientY: canvas.offsetTop + yOf(row) + 5, ...more }));
        const pixel = (time, row) => '#' + [...pen.getImageData(xOf(time), yOf(row) + 15, 1, 1).data.slice(0, 3)].map((part) => part.toString(16).padStart(2, 0)).join('');";
    let test = format!(
        "<script>{helpers} document.title = encodeURIComponent(JSON.stringify((() => {{ {script} }})()))</script>"
    );
    folder.write("test.html", folder.text(page) + &test);
    let sandbox = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
    let run = folder.run(&format!(
        "chromium --headless {sandbox} --disable-gpu --disable-quic --no-first-run --disable-background-networking \
         --disable-component-update --disable-sync --user-data-dir=profile --window-size=1400,900 --dump-dom test.html | grep -m1 '<title>'"
    ));
    let title = run.stdout.split(['>', '<']).nth(2).unwrap_or_else(|| panic!("{run:?}"));
    let mut parts = title.split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    parts.for_each(|part| {
        bytes.extend(
            [u8::from_str_radix(&part[..2], 16).unwrap()].into_iter().chain(part[2..].bytes()),
        )
    });
    Some(serde_json::from_slice(&bytes).unwrap_or_else(|_| panic!("the script failed: {title}")))
}

#[test]
fn the_page_zooms_hovers_searches_and_draws_arrows() {
    let folder = with_hostile_name();
    folder.run("prof timeline --input trace -o t.html");
    assert!(!folder.text("t.html").contains("http") && !folder.text("t.html").contains(HOSTILE));
    let script = "const found = { lanes: view.lanes.map((lane) => lane.label), arrows: view.arrows, colours: [pixel(0.3e6, 2), pixel(3.3e6, 2), pixel(7.3e6, 3)] };
        point('pointermove', 3e6, 2);
        found.tip = element('tip').textContent;
        point('pointerdown', 3e6, 2);
        point('click', 3e6, 2);
        found.chain = element('chain').textContent.split('\\n').slice(1);
        point('click', 0.3e6, 2);
        point('wheel', 5e6, 2, { deltaY: -900 });
        draw();
        found.zoom = [Math.round(data.length / view.length), view.start < 5e6 && 5e6 < view.start + view.length, pixel(5.02e6, 2)];
        element('search').value = 'CAFÉ';
        element('search').dispatchEvent(new Event('input'));
        found.search = [view.lanes.length, element('found').textContent];
        return found;";
    let Some(found) = in_browser(&folder, "t.html", script) else { return };
    let expected = json!({
        "lanes": ["CPU 0", "CPU 1", "Web Café 71", format!("{HOSTILE} 72")],
        "arrows": 1,
        "colours": ["#1b9e77", "#b2abd2", "#f2a900"],
        "tip": format!("Web Café 71 (process 70)\nS held up or idle for 4 ms\nfrom 1 ms\nwoken by {HOSTILE} 72"),
        "chain": ["Web Café[71] blocked", format!("  because {HOSTILE}[72] running")],
        "zoom": [20, true, "#d62728"],
        "search": [3, "threads found: 1"],
    });
    assert_eq!(found, expected);
}

#[test]
fn a_frames_work_does_not_grow_with_a_million_stays() {
    let (folder, mut simulation) = (Folder::new(), Simulation::run(1, 4, 20, 750_000));
    simulation.lose(Cpu(0), Nanos::millis(100), Nanos::millis(101));
    record(&folder, "run.prof", &simulation);
    folder.run("prof timeline --input run.prof -o t.html");
    let script = "let shapes = 0, most = 0;
        const paintOnce = paint;
        paint = (...shape) => (shapes++, paintOnce(...shape));
        for (let step = 0; step < 8; step++, zoom(0.2)) (shapes = 0), draw(), (most = Math.max(most, shapes));
        return { total, most, pixels: columns() * view.lanes.length };";
    let Some(found) = in_browser(&folder, "t.html", script) else { return };
    assert!(
        number(&found["total"]) > 1_000_000
            && (1..8 * number(&found["pixels"])).contains(&number(&found["most"])),
        "{found}"
    );
}

#[test]
fn perfetto_gets_the_switches_and_wakeups() {
    #[derive(Message)]
    struct Trace(#[prost(message, repeated, tag = "1")] Vec<Packet>);
    #[derive(Message)]
    struct Packet(#[prost(message, optional, tag = "1")] Option<Bundle>);
    #[derive(Message)]
    struct Bundle(
        #[prost(uint32, tag = "1")] u32,
        #[prost(message, repeated, tag = "2")] Vec<Event>,
    );
    #[derive(Message)]
    struct Event {
        #[prost(uint64, tag = "1")]
        time: u64,
        #[prost(uint32, tag = "2")]
        pid: u32,
        #[prost(message, optional, tag = "4")]
        switch: Option<Switch>,
    }
    #[derive(Message)]
    struct Switch(#[prost(int64, tag = "4")] i64, #[prost(uint32, tag = "6")] u32);

    let folder = Folder::new();
    folder.run("prof timeline --input data/tracefs.txt -o t.pftrace");
    let bundles = Trace::decode(&*folder.read("t.pftrace"))
        .unwrap()
        .0
        .into_iter()
        .filter_map(|packet| packet.0);
    let describe = |Event { time, pid, switch }| {
        let what = switch.map_or("wakes".into(), |Switch(state, next)| format!("{state}>{next}"));
        format!("{} {pid} {what}", time / 1_000 % 100_000)
    };
    let found: Vec<_> = bundles
        .map(|Bundle(cpu, events)| {
            (cpu, events.into_iter().map(describe).collect::<Vec<_>>().join(", "))
        })
        .collect();
    let first = "100 0 0>71, 1100 71 1>0, 5100 72 wakes, 5130 0 0>71, 8200 0 wakes, 8230 71 0>72, 9230 72 16>0";
    assert_eq!(found, [(0, first.into()), (1, "200 0 0>72, 6200 72 2>0".into())]);
}
