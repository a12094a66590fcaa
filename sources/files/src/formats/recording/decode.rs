//! Reads what `encode` wrote. `None` means that the payload makes no sense.

use std::sync::Arc;

use prof_core::sched::Reason;
use prof_core::source::{CensusEntry, Record, RecordData, TaskInfo, TaskKey, TracedEvents};
use prof_core::stack::{Frame, Frames, Moment, Stack, StackNeeds};
use prof_core::summing::Pace;
use prof_core::{Comm, Cpu, Gap, Kind, Nanos, Pid, State, Thread, Tid};
use prof_kernel::records::Appender;

use super::{CAUSES, MEMBERSHIPS, MOMENTS, tag};
use crate::trace::{Cursor, MAX_CPUS};

/// In any section, and frames in all of a block's stacks.
const MAX_ENTRIES: u64 = 1 << 21;

#[inline]
fn checked<T: bytemuck::CheckedBitPattern>(byte: u8) -> Option<T> {
    bytemuck::checked::try_cast(byte).ok()
}

impl<'a> Cursor<'a> {
    pub(super) fn small(&mut self) -> Option<u32> {
        self.varint()?.try_into().ok()
    }

    fn truth(&mut self) -> Option<bool> {
        Some(self.varint()? != 0)
    }

    #[inline]
    fn sized(&mut self) -> Option<&'a [u8]> {
        let length = self.varint()?;
        self.take(length)
    }

    pub(super) fn text(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.sized()?).into())
    }

    #[inline]
    pub(super) fn choice<'b, T>(&mut self, list: &'b [T]) -> Option<&'b T> {
        list.get(self.varint()? as usize)
    }

    fn state_and_reason(&mut self) -> Option<(State, Reason)> {
        let both = u8::try_from(self.varint()?).ok()?;
        Some((checked(both % 16)?, checked(both / 16)?))
    }

    fn task_info(&mut self, key: TaskKey) -> Option<TaskInfo> {
        let thread = Thread {
            tid: Tid(self.small()?),
            pid: Pid(self.small()?),
            comm: Comm::new(self.sized()?),
        };
        Some(TaskInfo::new(key, thread, *self.choice(&MEMBERSHIPS)?))
    }

    /// A section's count and bytes.
    fn section(&mut self) -> Option<(u64, Self)> {
        Some((self.varint().filter(|count| *count <= MAX_ENTRIES)?, Self(self.sized()?)))
    }

    fn entries<T>(&mut self, mut entry: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let (count, mut section) = self.section()?;
        (0..count).map(|_| entry(&mut section)).collect()
    }
}

#[derive(Default)]
pub(super) struct Decoder {
    pub(super) needs: StackNeeds,
    pub(super) wants_wakers: bool,
    /// For each of the file's events, its kind if it is wanted.
    pub(super) kinds: Vec<Option<Kind>>,
}

/// The tables of one block.
struct Tables {
    keys: Vec<TaskKey>,
    stacks: Vec<(Frames, Stack)>,
    traced: TracedEvents,
    /// What traced records point to until all their fields have been read.
    stand_in: Arc<TracedEvents>,
}

impl Decoder {
    /// With `introduce_at`, the block's threads are first made known as of that time. Returns how
    /// many records the block has, wanted or not.
    pub(super) fn decode(
        &self,
        payload: &[u8],
        introduce_at: Option<Nanos>,
        records: &mut Vec<Record>,
    ) -> Option<u64> {
        let mut payload = Cursor(payload);
        let keys = payload.entries(|entry| {
            let key = TaskKey(entry.small()?);
            let task = if entry.truth()? { Some(entry.task_info(key)?) } else { None };
            let met = |(time, task)| Record::new(time, Cpu(0), RecordData::Met(Box::new(task)));
            records.extend(introduce_at.zip(task).map(met));
            Some(key)
        })?;
        let stacks = self.stacks(&mut payload)?;
        let mut tables =
            Tables { keys, stacks, traced: TracedEvents::default(), stand_in: Arc::default() };
        let ((_, mut times), (count, mut body)) = (payload.section()?, payload.section()?);
        let mut time = Nanos(0);
        for _ in 0..count {
            let step = times.varint()?;
            time.0 = time.0.wrapping_add(step >> 1 ^ (step & 1).wrapping_neg());
            let (tag, cpu) =
                (body.u8()?, Cpu(body.varint().filter(|cpu| *cpu < MAX_CPUS as u64)? as u16));
            let mut key = || body.choice(&tables.keys).copied();
            let mut out = Appender(records, time, cpu);
            match tag {
                ..tag::WAKING => {
                    let (prev, state, next) = (key()?, checked(tag % 16)?, key()?);
                    let reason = if tag < tag::SWITCH_WITH_REASON {
                        Reason::None
                    } else {
                        checked(body.u8()?)?
                    };
                    out.switch(prev, state, reason, next);
                }
                tag::WAKEUP => out.wakeup(key()?),
                tag::WAKING..tag::STACK => {
                    let kind = bytemuck::checked::try_cast(u32::from(tag - tag::WAKING)).ok()?;
                    let (target, current) = (key()?, key()?);
                    if self.wants_wakers {
                        out.waking(target, kind, current);
                    }
                }
                _ => {
                    let mut rest = body;
                    self.decode_rare(tag, time, cpu, &mut rest, &mut tables)?
                        .into_iter()
                        .for_each(|what| out.push(what));
                    body = rest;
                }
            }
        }
        if !tables.traced.events.is_empty() {
            let fields = Arc::new(tables.traced);
            for record in records {
                if let RecordData::Traced(.., shared) = &mut record.what {
                    *shared = fields.clone();
                }
            }
        }
        Some(count)
    }

    /// Each with the parts that are wanted.
    fn stacks(&self, payload: &mut Cursor) -> Option<Vec<(Frames, Stack)>> {
        let frames = payload.entries(Cursor::frame)?;
        let StackNeeds { user, kernel, .. } = self.needs;
        let is_wanted = |frame: &Frame| user == kernel || frame.kernel == kernel;
        let mut allowance = MAX_ENTRIES;
        payload.entries(|entry| {
            let depth = entry.varint()?;
            allowance = allowance.checked_sub(depth.max(8))?;
            let whole: Vec<_> =
                (0..depth).map(|_| entry.choice(&frames).cloned()).collect::<Option<_>>()?;
            let frames: Frames = whole.into_iter().filter(is_wanted).collect();
            Some((frames.clone(), Stack::new(frames)))
        })
    }

    /// `None` if it is not wanted.
    fn sample(
        &self,
        key: TaskKey,
        (frames, stack): &(Frames, Stack),
        period: u64,
    ) -> Option<RecordData> {
        let in_kernel = frames.first().is_some_and(|frame| frame.kernel);
        let sampling = self.needs.sampling;
        let sampling = sampling.filter(|it| if in_kernel { it.in_kernel } else { it.in_user })?;
        let innermost = || Stack::new(frames.iter().take(1).cloned().collect::<Frames>());
        let stack = if sampling.callers { stack.clone() } else { innermost() };
        Some(RecordData::Stack(key, Moment::Sampled, Box::new(stack.with_period(period))))
    }

    /// The inner `None` is for a record that is not wanted.
    #[inline(never)]
    fn decode_rare(
        &self,
        tag: u8,
        time: Nanos,
        cpu: Cpu,
        body: &mut Cursor,
        tables: &mut Tables,
    ) -> Option<Option<RecordData>> {
        let has_thread = !matches!(
            tag,
            tag::CENSUS_END | tag::GAP | tag::NOTE | tag::SWITCHES_PAUSE | tag::PACE
        );
        let key = if has_thread { *body.choice(&tables.keys)? } else { TaskKey::IDLE };
        Some(Some(match tag {
            ..=tag::WAKEUP => {
                let moment = *MOMENTS.get(usize::from(tag - tag::STACK))?;
                let entry = body.choice(&tables.stacks)?;
                // Version 1 has its samples here, with no period.
                if moment == Moment::Sampled {
                    return Some(self.sample(key, entry, 0));
                }
                RecordData::Stack(key, moment, Box::new(entry.1.clone()))
            }
            tag::SAMPLE => {
                return Some(self.sample(key, body.choice(&tables.stacks)?, body.varint()?));
            }
            tag::THROTTLED => RecordData::Throttled(key, body.text()?.into()),
            tag::UNTHROTTLED => RecordData::Unthrottled(key, time - Nanos(body.varint()?)),
            tag::FOLLOWED => RecordData::Followed(key),
            tag::SUMMED => {
                let (state, reason) = body.state_and_reason()?;
                RecordData::Summed {
                    key,
                    state,
                    reason,
                    length: body.small()?,
                    count: body.small()?,
                }
            }
            tag::SWITCHES_PAUSE => RecordData::SummedSwitches(None),
            tag::SWITCHES_RESUME => RecordData::SummedSwitches(Some(key)),
            tag::PACE => RecordData::Pace(Pace { tick_bits: body.u8()?, stack_bits: body.u8()? }),
            tag::NOTE => RecordData::Note(body.text()?.into()),
            tag::TRACED => {
                let (kind, fields) = (*body.choice(&self.kinds)?, body.sized()?);
                let Some(kind) = kind else { return Some(None) };
                let TracedEvents { bytes, events, .. } = &mut tables.traced;
                events.push((key, bytes.len()..bytes.len() + fields.len()));
                bytes.extend_from_slice(fields);
                RecordData::Traced(kind, events.len() as u32 - 1, tables.stand_in.clone())
            }
            tag::BORN => {
                let parent = *body.choice(&tables.keys)?;
                RecordData::Born(Box::new(body.task_info(key)?), parent)
            }
            tag::MET => RecordData::Met(Box::new(body.task_info(key)?)),
            tag::LISTED => {
                let (task, parent) = (body.task_info(key)?, Pid(body.small()?));
                let ((state, reason), switches) =
                    (body.state_and_reason()?, body.varint()?.checked_sub(1));
                RecordData::Listed(Box::new(CensusEntry {
                    sighting: task,
                    parent,
                    state,
                    reason,
                    switches,
                }))
            }
            tag::RENAMED => RecordData::Renamed {
                key,
                comm: Box::new(Comm::new(body.sized()?)),
                by_other: body.truth()?,
            },
            tag::EXEC => RecordData::Exec { old: key, new: *body.choice(&tables.keys)? },
            tag::REKEYED => RecordData::Rekeyed { old: key, new: *body.choice(&tables.keys)? },
            tag::MOVED => {
                RecordData::Moved { key, whole_process: body.truth()?, inside: body.truth()? }
            }
            tag::CENSUS_END => RecordData::CensusEnd(Nanos(body.varint()?)),
            tag::GAP => RecordData::Gap(Box::new(Gap {
                cpu: body.truth()?.then_some(cpu),
                events: body.varint()?,
                start: time,
                end: time + Nanos(body.varint()?),
                cause: *body.choice(&CAUSES)?,
            })),
            _ => return None,
        }))
    }
}
