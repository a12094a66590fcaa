use std::cell::RefCell;

use super::*;
use crate::bridge::{self, CallInfo, Emitted, Services};
use crate::report::{Output, Report};
use crate::stack::{Frames, Stack, StackId};
use crate::{Comm, Integer, Nanos, Pid, ThreadId, Tid};

#[derive(Default)]
struct Notes(RefCell<Vec<String>>);

impl Output for Notes {
    fn report(&mut self, _: Report) {}
}

impl Services for Notes {
    fn thread(&self, _: ThreadId) -> Thread {
        Thread::default()
    }
    fn stack(&self, _: StackId) -> Option<Stack> {
        None
    }
    fn share(&mut self, _: Stack) -> StackId {
        StackId::NONE
    }
    fn frames(&mut self, _: &Stack) -> Frames {
        Frames::default()
    }
    fn blocked_frames(&mut self, _: ThreadId) -> Frames {
        Frames::default()
    }
    fn note(&self, text: String) {
        self.0.borrow_mut().push(text);
    }
    fn kernel_symbol(&self, address: u64) -> Option<String> {
        (address == 255).then(|| "schedule".into())
    }
}

fn compile(source: &str) -> Parsed<Expression> {
    let short = Integer { size: 2, signed: false, hex: false };
    let fields = [
        ("ret", 0, FieldType::I64),
        ("size", 0, FieldType::U64),
        ("state", 8, FieldType::Symbol(&["R", "S"])),
        ("tiny", 9, FieldType::U8),
        ("ports", 10, FieldType::Array(short, Extent::Fixed(4))),
        ("path", 14, FieldType::Text(Extent::Rest)),
    ];
    Expression::parse(source, &Schema::new("a:b", &fields), Wanted::Scalar)
}

/// Its value, twice over, and the notes.
fn evaluate(expression: &Expression) -> (Option<String>, Vec<String>) {
    let bytes =
        [&(-2i64).to_ne_bytes()[..], &[1, 255, 0, 80, 1, 187], b"/etc/passwd\0junk"].concat();
    let thread = Thread { tid: Tid(7), pid: Pid(5), comm: Comm::new(b"cat") };
    let (mut emitted, mut notes) = (Emitted::default(), Notes::default());
    let call = CallInfo { now: Nanos(0), has_run: true, process: None };
    let context = bridge::context(call, &[], &mut emitted, &mut notes);
    let subject = Subject { bytes: &bytes, thread: &thread, cpu: Cpu(3), context: &context };
    assert_eq!(expression.scalar(&subject), expression.scalar(&subject));
    let value = expression.scalar(&subject).map(|value| value.to_string());
    (value, notes.0.take())
}

#[test]
fn values_are_those_of_c_with_64_bits() {
    for (source, expected) in [
        ("1 + 2 * 3 - -4 % 3", "8"),
        ("1 << 2 + 1 | 1 ^ 3 & 2", "11"),
        ("(_cpu << 32 | tiny) + _pid * 0 + 010 - 0x8", "12884902143"),
        ("ret / 2", "-1"),
        ("size / 2", "9223372036854775807"),
        ("ret >> 1", "-1"),
        ("ret < tiny && !(size < tiny)", "1"),
        ("~tiny", "-256"),
        ("(char)tiny + (unsigned char)ret + (u16)-1", "65788"),
        ("ret > 0 ? 1 : tiny > 3 ? 2 : 3", "2"),
        ("ret == -2 || 1 / (ret + 2)", "1"),
        (
            "0x8000000000000000 / (ret + 1) + (long)0x8000000000000000 / (ret + 1)",
            "9223372036854775808",
        ),
        ("ntohs(ports[0]) + ntohs(*(ports + state))", "523"),
        ("ntohl(*(unsigned int *)ports) == 0x5001bb", "1"),
        ("((u8 *)&ret)[0] + sizeof(int) + sizeof ports + sizeof(tiny)", "263"),
        ("state == S && state != 'R' && common_pid == _tid", "1"),
        ("comm == cat && path != comm && path[1] == 'e'", "1"),
        ("path ~ \"/etc/*d\" && !strncmp(path + 1, \"etcetera\", 3)", "1"),
        ("tiny.function == schedule", "1"),
        ("state ? comm_get(7) : path", "cat"),
        ("printf(\"%s %s\", ksymbol(tiny), ksymbol(16))", "schedule 0x10"),
        (
            "printf(\"%03d|%-4u|%#x|%lx|%5.2s|%c%%\", ret, tiny, tiny, ret, comm, 65)",
            "-02|255 |0xff|fffffffffffffffe|   ca|A%",
        ),
    ] {
        let expression = compile(source).unwrap_or_else(|error| panic!("{source}: {error:?}"));
        assert_eq!(evaluate(&expression), (Some(expected.into()), vec![]), "{source}");
    }
}

#[test]
fn a_mistake_has_a_place_and_a_reason() {
    let (brackets, signs) = ("(".repeat(4_000), "!".repeat(4_000));
    for (source, at, words) in [
        ("ret + nope", 6, "has no field \"nope\""),
        ("ret / (1 - 1)", 4, "divides by zero"),
        ("ret << 64", 4, "more than 63"),
        ("ports[2]", 5, "out of range"),
        ("ret = 1", 4, "cannot assign"),
        ("ret++", 3, "cannot change"),
        ("path * 2", 5, "a number on each side"),
        ("ret ? path : 1", 11, "both text"),
        ("*ret", 0, "the event's own bytes"),
        ("ports", 0, "an index"),
        ("ret ret", 4, "an operator"),
        ("printf(\"%s\", ret)", 13, "wrong type"),
        ("printf(\"%999d\", ret)", 7, "at most 256"),
        ("printf(\"%d\")", 7, "more arguments"),
        ("system(\"ls\")", 0, "on purpose"),
        ("99999999999999999999", 0, "64 bits"),
        (&brackets, 33, "at most 32"),
        (&signs, 33, "at most 32"),
        (&"1".repeat(5_000), 0, "4096 bytes"),
    ] {
        let (place, why) = compile(source).unwrap_err();
        assert!(place == at && why.contains(words), "{source}: {place}: {why}");
    }
}

#[test]
fn a_fault_gives_no_value_and_one_note() {
    for (source, words) in [
        ("1 / (ret + 2)", "divides by zero"),
        ("1 << tiny", "shifts"),
        ("ports[ret]", "out of range"),
        ("ports[0x8000000000000000 + state]", "out of range"),
        ("path[tiny]", "out of range"),
    ] {
        let (value, notes) = evaluate(&compile(source).unwrap());
        assert!(
            value.is_none() && notes.len() == 1 && notes[0].contains(words),
            "{source}: {notes:?}"
        );
    }
}

#[test]
fn the_longest_chain_and_any_jumble_of_tokens_are_safe() {
    let chain = compile(&["tiny"; 819].join("+")).unwrap();
    assert_eq!(evaluate(&chain).0, Some((819 * 255).to_string()));
    let tokens: Vec<_> =
        "ret size tiny path ports 0 1 63 ( ) [ ] + - * / % << >> & ~ ! ? : == (int) (u8*) \"é%s\" printf( , sizeof"
            .split(' ')
            .collect();
    let (mut state, mut valid) = (1u64, 0);
    for length in (1..8).cycle().take(100_000) {
        let token = |_| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            tokens[(state >> 33) as usize % tokens.len()]
        };
        let source = (0..length).map(token).collect::<Vec<_>>().join(" ");
        valid += compile(&source).map(|expression| evaluate(&expression)).iter().count();
    }
    assert!(valid > 1_000, "only {valid} were evaluated");
}
