//! Hands each event to the part of the wait graph that it concerns.

use prof_core::identity::NumberedWaker;
use prof_core::object::{Sent, WaitObject};
use prof_core::stack::StackNeeds;
use prof_core::stay::Wait;
use prof_core::{Batch, Context, Event, Nanos, ThreadId, sched};

use super::goroutines::Carrier;
use super::timeline::Sight;
use super::tracker::{Described, Tracker};
use super::{Kinds, WaitGraph};

impl WaitGraph {
    #[inline]
    pub(crate) fn take(&mut self, batch: Batch, event: &Event, context: &mut Context) {
        let Some(kinds) = self.kinds else { return };
        self.attribution.catch_up(event.time);
        if event.kind == sched::HANDOVER {
            if let Some(handover) = batch.payload(event) {
                self.attribution.cpus.hand_over(event.cpu, event.time, handover);
            }
        } else if event.kind != kinds.stay && event.kind != kinds.part {
            self.sample_rare(batch, event, kinds, context);
        } else if let Some((tracker, stay)) =
            self.threads.get_mut(event.thread).zip(batch.payload(event))
        {
            let thread = self.identities.of(event.thread, context);
            match self.throttles.split(event.thread, &stay) {
                Some(pieces) => tracker.throttled(event, thread, pieces, &mut self.attribution),
                None => {
                    tracker.stay(event, thread, stay, self.stacks.is_some(), &mut self.attribution)
                }
            }
        }
    }

    #[inline(never)]
    fn sample_rare(&mut self, batch: Batch, event: &Event, kinds: Kinds, context: &mut Context) {
        let Event { time, thread: id, .. } = *event;
        if event.kind == sched::PACE {
            self.attribution.pace = batch.payload(event).unwrap_or_default();
            self.attribution.begin_summing();
            // Threads outside the scope can lengthen the ticks, which alone changes nothing here.
            if self.attribution.pace.stack_tick() > StackNeeds::TICK {
                self.times.note_pace(self.attribution.pace);
            }
            return;
        }
        self.throttles.see(batch, event);
        if let Some(entered) = self.identities.see(batch, event) {
            return self.enter(id, time, entered.is_born(), context);
        }
        let attribution = &mut self.attribution;
        let Some(tracker) = self.threads.get_mut(id) else { return };
        match event.kind {
            sched::FOUND => batch
                .payload(event)
                .into_iter()
                .for_each(|found| tracker.found(time, found, attribution)),
            sched::WAKING => {
                if let Some(fields) = batch.payload::<NumberedWaker>(event)
                    && tracker.waking(time, fields)
                {
                    tracker.born(self.identities.of(id, context), fields.waker, attribution);
                }
            }
            sched::FOLLOWED => {
                tracker.is_in_scope = false;
                self.awaits_first |= std::mem::take(&mut tracker.is_first);
                attribution
                    .history
                    .get_mut(tracker.timeline)
                    .into_iter()
                    .for_each(|own| own.sight = Sight::Followed);
            }
            sched::CPU_SAMPLE => {
                let stack = batch.payload(event).and_then(|id| context.stack(id));
                if let Some(stack) = stack {
                    let stack = attribution.samples.of_sample(&context.frames(&stack));
                    attribution.history.add_sample(tracker.timeline, time, stack);
                }
            }
            sched::LEAVE => {
                let thread = self.identities.of(id, context);
                tracker.leave(thread, time, batch.payload(event) == Some(true), attribution);
                self.times.add(tracker, time, attribution);
                self.threads.take(id);
            }
            kind if kind == kinds.sum => {
                if let Some(sum) = batch.payload(event) {
                    tracker.sum(event, self.identities.of(id, context), sum, attribution);
                    if tracker.is_in_scope {
                        self.times.note_pace(attribution.pace);
                    }
                }
            }
            kind if kind == kinds.wait => {
                if let Some(wait) = batch
                    .payload::<Wait>(event)
                    .filter(|wait| tracker.awaits_stack(wait.stay.start))
                {
                    let frames = context.stack(wait.stack).map(|stack| context.frames(&stack));
                    tracker.take_stack(&frames.unwrap_or_default(), attribution);
                }
            }
            kind if Some(kind) == kinds.object => {
                if let Some(fields) = batch.payload::<WaitObject>(event) {
                    let clue = attribution.objects.add(&fields, fields.names(batch.bytes(event)));
                    tracker.describe(Described {
                        at: time,
                        fields,
                        clue,
                        stack: context.stack(event.stack),
                    });
                }
            }
            kind if Some(kind) == kinds.sent => {
                let sent = batch.payload::<Sent>(event);
                let is_answer = sent.is_some_and(|sent| sent.is_answer);
                self.times.answers += u64::from(is_answer && tracker.is_in_scope);
                tracker.sent(time, is_answer, attribution);
            }
            kind => {
                if let Some((all, _)) =
                    self.goroutines.as_mut().filter(|(_, own)| own.contains(&kind))
                    && let Some(fields) = batch.payload(event)
                {
                    let carrier = Carrier {
                        identity: self.identities.of(id, context),
                        timeline: tracker.timeline,
                    };
                    let frames = || {
                        context
                            .stack(event.stack)
                            .map(|stack| context.frames(&stack))
                            .unwrap_or_default()
                    };
                    all.take((event, fields), carrier, frames, attribution);
                }
            }
        }
    }

    fn enter(&mut self, id: ThreadId, now: Nanos, is_born: bool, context: &Context) {
        let thread = self.identities.of(id, context);
        self.attribution.pools.group(thread.comm);
        let timeline = self.attribution.history.begin(thread, now, Sight::InScope);
        let tracker = self.threads.slot(id).insert(Tracker::new(id, timeline, now, is_born));
        tracker.is_first = std::mem::take(&mut self.awaits_first);
    }
}
