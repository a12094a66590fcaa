//! The functions that an expression can call.

use super::parser::number;
use super::tree::{Bytes, INT, LONG, Number, Typed};
use super::{Parsed, Subject, printf};
use crate::Tid;

const NAMES: &str = "comm_get, ksymbol, ntohl, ntohs, printf, strncmp and syscall_name";

/// Gives a number's name.
#[derive(Clone, Copy, Debug)]
pub(super) enum Namer {
    Kernel,
    Thread,
    Syscall,
}

impl Namer {
    pub(super) fn name(self, number: u64, subject: &Subject) -> Vec<u8> {
        match self {
            Self::Kernel => {
                let name = subject.context.kernel_symbol(number);
                name.unwrap_or_else(|| format!("{number:#x}")).into()
            }
            Self::Thread if number == u64::from(subject.thread.tid.0) => {
                subject.thread.comm.bytes().into()
            }
            Self::Thread => {
                let thread = number
                    .try_into()
                    .ok()
                    .and_then(|tid| subject.context.services.find_thread(Tid(tid)));
                thread.map_or(b"[unknown]".into(), |thread| thread.comm.bytes().into())
            }
            Self::Syscall => subject
                .context
                .services
                .architecture()
                .syscall_name(number, false)
                .map_or_else(|| format!("syscall_{}", number.cast_signed()), Into::into)
                .into(),
        }
    }
}

/// Each argument comes with its place.
pub(super) fn call(name: &str, arguments: Vec<(usize, Typed)>, at: usize) -> Parsed<Typed> {
    let one = |arguments: Vec<(usize, Typed)>| match <[_; 1]>::try_from(arguments) {
        Ok([(at, value)]) => number(value, at).map(Box::new),
        Err(_) => Err((at, format!("{name} takes one number"))),
    };
    Ok(match name {
        "comm_get" => Typed::Text(Bytes::Name(Namer::Thread, one(arguments)?)),
        "ksymbol" => Typed::Text(Bytes::Name(Namer::Kernel, one(arguments)?)),
        "syscall_name" => Typed::Text(Bytes::Name(Namer::Syscall, one(arguments)?)),
        "ntohl" => Typed::Number(Number::FromNetwork(4, one(arguments)?), LONG),
        "ntohs" => Typed::Number(Number::FromNetwork(2, one(arguments)?), INT),
        "printf" => Typed::Text(Bytes::Printed(printf::compile(arguments, at)?)),
        "strncmp" => match <[_; 3]>::try_from(arguments) {
            Ok([(_, Typed::Text(left)), (_, Typed::Text(right)), (_, Typed::Number(limit, _))]) => {
                Typed::Number(Number::Order(Box::new(([left, right], limit))), INT)
            }
            _ => return Err((at, "strncmp takes two texts and a length".into())),
        },
        "system" => {
            let instead = "`prof guard --on event:EVENT --exec COMMAND` runs one after an event";
            return Err((at, format!("an expression runs no commands, on purpose; {instead}")));
        }
        "exit_reason_str" => {
            let instead = "key=exit_reason shows the names that the event itself has";
            return Err((at, format!("prof leaves KVM out on purpose; {instead}")));
        }
        _ => return Err((at, format!("there is no function {name}; there are {NAMES}"))),
    })
}
