//! How fast `top`, `num-dist` and `sql` take a file's events.

use tempfile::TempDir;

use crate::percentile;
use crate::replay::measure;
use crate::tool::command;
use prof_tests::Rows;

const EVENT: &str = "syscalls:sys_enter_write";
const WORK: &str = "dd if=/dev/zero of=/dev/null bs=1 count=5000000 status=none";
const READERS: [&str; 3] = [
    "top -e EVENT//key=fd+count/top-by=count/",
    "num-dist -e EVENT//num=count/",
    "sql -e EVENT --query SELECT(count(*))FROM(sys_enter_write)",
];

pub(crate) fn run(rounds: usize) {
    let folder = TempDir::new().unwrap();
    let output = |line: &str| {
        String::from_utf8(command(line).current_dir(&folder).output().unwrap().stdout).unwrap()
    };
    output(&format!("prof record -m 16384 -e {EVENT} -o run.prof -- {WORK}"));
    let events =
        Rows::parse(&output(&format!("prof hrcount -e {EVENT} --format json --input run.prof")))
            .of("counts")
            .sum("count");
    println!(
        "| profiler, on {events} events | million events a second | peak memory (MB) |\n| --- | --- | --- |"
    );
    for reader in READERS {
        let line = format!("prof {} --input run.prof", reader.replace("EVENT", EVENT));
        let (seconds, peaks) = (0..rounds).map(|_| measure(&line, folder.path())).unzip();
        let (name, rate) =
            (reader.split(' ').next().unwrap(), events as f64 / 1e6 / crate::median(seconds));
        println!("| `{name}` | {rate:.1} | {:.0} |", percentile(peaks, 1.0));
    }
}
