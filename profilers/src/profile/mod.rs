//! `profile`: which functions the CPUs run, by sampling. With `--wall`, the waits too.

mod busy;
mod conditions;
mod functions;

use prof_core::report::{Measure, Report};
use prof_core::sched::Sample;
use prof_core::stack::{Frame, Sampling, Stack};
use prof_core::stay::{StayRequest, UnknownTime, Wait};
use prof_core::{
    Batch, Comm, Context, Device, Error, Event, FieldType, Filter, Kind, NameFilter, Nanos,
    Outcome, Producers, Schema, Setup, Window, sched,
};

use crate::stacks::{Flame, NO_STACK, StackOptions, frames_or_placeholder, state_frame};
use busy::{BusySeconds, Held};
use conditions::Conditions;
use functions::{Functions, Weight};

prof_core::register_profiler!("profile", Options => Profile, sample_schema());

/// Its stack is the innermost frame, or with `-g` all.
fn sample_schema() -> Schema {
    Schema::new("profile:sample", &[("period", 0, FieldType::U64)])
}

/// Show which functions use the CPU, or with --wall where all the time goes
///
/// Running threads are sampled. A function's self share counts the samples that were in it, and
/// with -g its total share also counts those in the functions that it called.
#[derive(Clone, Debug, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof profile -F 999 -g -- make -j4                   the top functions of a build
  prof profile -p 1234 -d 10 --flame-graph cpu.svg     a flame graph of a process
  prof profile --wall --flame-graph wall.svg -- make   running and waiting time in one picture")]
struct Options {
    /// Samples a second on each CPU [default: 99, or the rate of another tool's trace]
    #[arg(short = 'F', long = "freq", value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=25_000))]
    hertz: Option<u32>,

    /// Sample only the kernel
    #[arg(long, conflicts_with_all = ["exclude_kernel", "wall"])]
    exclude_user: bool,

    /// Sample only user code
    #[arg(long, conflicts_with = "wall")]
    exclude_kernel: bool,

    /// Count time off the CPU too, in the same unit; implies -g
    #[arg(long)]
    wall: bool,

    /// Watch only threads with these names or globs, as in 'java,python*'
    #[arg(long, value_name = "NAMES")]
    filter: Option<NameFilter>,

    /// Count a CPU's samples only in the seconds in which threads in scope had more than this share of it
    #[arg(long, value_name = "PERCENT", conflicts_with_all = ["wall", "event"], value_parser = clap::value_parser!(u8).range(0..100))]
    than: Option<u8>,

    #[command(flatten)]
    stacks: StackOptions,

    #[command(flatten)]
    conditions: Conditions,
}

impl Options {
    fn hertz(&self) -> u32 {
        self.hertz.unwrap_or(99)
    }
}

struct Profile {
    options: Options,
    wait: Option<Kind>,
    /// As a producer it passes samples on, and counts nothing.
    forwards: Option<Kind>,
    functions: Functions,
    /// Time of threads in no whole stay.
    unseen: Nanos,
    unknown: Option<Kind>,
    skidded: u64,
    flame: Option<Flame>,
    busy: Option<BusySeconds>,
}

impl From<Options> for Profile {
    fn from(mut options: Options) -> Self {
        options.stacks.call_graph |= options.wall;
        Self {
            options,
            wait: None,
            forwards: None,
            functions: Functions::default(),
            unseen: Nanos(0),
            unknown: None,
            skidded: 0,
            flame: None,
            busy: None,
        }
    }
}

impl Device for Profile {
    fn producers(&self) -> Result<Producers, Error> {
        let Options { filter, stacks, wall, .. } = &self.options;
        let waits = StayRequest::default().of_names(filter.as_ref()).with_stacks(stacks.parts());
        Ok(wall.then(|| waits.into()).into_iter().collect())
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.options.hertz = self.options.hertz.or(setup.default_sample_hz());
        setup.want(sched::CPU_SAMPLE);
        self.wait = self.options.wall.then(|| setup.want_named(Wait::NAME)).transpose()?;
        self.unknown =
            self.options.wall.then(|| setup.want_named(UnknownTime::NAME)).transpose()?;
        if self.options.wall && setup.is_producer() {
            return Err(Error::new(
                "--wall cannot be used when profile feeds another profiler. To get the waits too, add task-state/-g/ to the events",
            ));
        }
        if self.options.than.is_some() && setup.is_producer() {
            return Err(Error::new("--than cannot be used when profile feeds another profiler"));
        }
        self.options.conditions.want(setup)?;
        self.busy =
            self.options.than.map(|percent| BusySeconds::new(percent, self.options.hertz()));
        self.forwards = setup.is_producer().then(|| setup.emits(sample_schema())).transpose()?;
        let measure = if self.options.wall { Measure::Wall } else { Measure::Samples };
        self.flame = Flame::plan(&self.options.stacks, measure, setup);
        Ok(())
    }

    fn filter(&self) -> Filter {
        let options = &self.options;
        let mut filter = Filter::default();
        filter.names = options.filter.clone();
        filter.stacks = options.stacks.parts();
        filter.stacks.sampling = Some(Sampling {
            hertz: options.hertz(),
            in_user: !options.exclude_user,
            in_kernel: !options.exclude_kernel,
            by_clock: options.wall,
            callers: options.stacks.wanted(),
        });
        filter
    }

    fn enabled(&mut self, context: &mut Context) -> Outcome {
        self.busy.iter_mut().for_each(|busy| busy.start = context.now());
        Ok(())
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        for event in batch.events() {
            let period = batch.payload::<Sample>(event).map_or(0, |sample| sample.period);
            if event.kind == sched::CPU_SAMPLE && self.has_skidded(event, context) {
                self.skidded += 1;
                continue;
            }
            if let Some(kind) = self.forwards {
                context.emit_like(event, kind, &period.to_ne_bytes());
                continue;
            }
            if Some(event.kind) == self.unknown {
                self.unseen +=
                    batch.payload::<UnknownTime>(event).map_or(Nanos(0), |time| time.duration);
                continue;
            }
            let comm = context.thread(event.thread).comm;
            if let Some(Wait { stay, stack, .. }) =
                batch.payload(event).filter(|_| Some(event.kind) == self.wait)
            {
                let weight = Weight { off_cpu: stay.duration, ..Weight::default() };
                self.take(
                    comm,
                    context.stack(stack),
                    Some(state_frame(stay.state)),
                    weight,
                    context,
                );
                continue;
            }
            let sample = Held { comm, stack: context.stack(event.stack), period };
            match &mut self.busy {
                Some(busy) => busy
                    .add(event.time, event.cpu, sample)
                    .into_iter()
                    .for_each(|due| self.take_sample(due, context)),
                None => self.take_sample(sample, context),
            }
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.forwards.is_some() {
            return Ok(());
        }
        let (hertz, wall) = (self.options.hertz(), self.options.wall);
        let due = self.busy.as_mut().map(|busy| busy.end_at(window.end));
        due.into_iter().flatten().for_each(|held| self.take_sample(held, context));
        let whole = self.functions.in_window;
        context.report(Report::Heading(window, None));
        if let Some(mut flame) = self.flame.as_mut().and_then(Flame::take_window) {
            if !wall {
                flame.scale_to(whole.samples);
            }
            Flame::finish(Some(flame), context);
        }
        let mut remark = format!("samples at {hertz} Hz: {}", whole.samples);
        remark.extend(
            self.options.conditions.event.iter().map(|event| format!(", weighted by {event}")),
        );
        if let Some(busy) = &mut self.busy {
            remark += &format!("; left out by --than: {}", std::mem::take(&mut busy.left_out));
        }
        if let skidded @ 1.. = std::mem::take(&mut self.skidded) {
            remark += &format!("; left out for landing on the excluded side: {skidded}");
        }
        if wall {
            let seconds = |time: Nanos| time.0 as f64 / 1e9;
            let (on, off) = (seconds(whole.time(hertz) - whole.off_cpu), seconds(whole.off_cpu));
            remark +=
                &format!("; {on:.3} s on a CPU and {off:.3} s off, in waits that began and ended");
        }
        context.report(Report::Remark(remark));
        let unseen = std::mem::take(&mut self.unseen);
        if unseen.0 > whole.time(hertz).0 / 100 {
            context.report(Report::Note(format!(
                "{:.3} s of the threads' time is in stays whose start or end was not seen, and any \
                 waiting there is left out; `prof task-state` lists the open ones",
                unseen.0 as f64 / 1e9
            )));
        }
        self.functions.report(window, &self.options, context)
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        if !context.has_run() || self.forwards.is_some() {
            return Ok(());
        }
        if self.functions.stacks_seen == 0 {
            let note = "no sample was taken: the threads in scope were blocked, or ran too briefly for this sampling rate (try a higher -F)";
            let is_narrowed = self.options.conditions.are_given() || self.busy.is_some();
            let note = if is_narrowed {
                "no sample of a thread in scope met the options' conditions"
            } else {
                note
            };
            context.report(Report::Note(note.into()));
        }
        self.flame.take_if(|flame| flame.take_window().is_some());
        if let Some(flame) = self.flame.as_mut().filter(|_| !self.options.wall) {
            flame.scale_to(self.functions.stacks_seen);
        }
        Flame::finish(self.flame.take(), context);
        Ok(())
    }
}

impl Profile {
    /// A counter's interrupt can land just past the kernel's border, on the side that is left out.
    fn has_skidded(&self, sample: &Event, context: &mut Context) -> bool {
        let Options { exclude_user, exclude_kernel, ref stacks, .. } = self.options;
        if !(exclude_user || exclude_kernel) || !stacks.parts().kernel {
            return false;
        }
        let frames = context.stack(sample.stack).map(|stack| context.frames(&stack));
        frames.and_then(|frames| Some(frames.first()?.kernel)) == Some(exclude_kernel)
    }

    fn take_sample(&mut self, Held { comm, stack, period }: Held, context: &mut Context) {
        // A file that lacks periods gives its samples one weight.
        self.take(
            comm,
            stack,
            None,
            Weight { samples: 1, periods: period.max(1), off_cpu: Nanos(0) },
            context,
        );
    }

    fn take(
        &mut self,
        comm: Comm,
        stack: Option<Stack>,
        leaf: Option<Frame>,
        weight: Weight,
        context: &mut Context,
    ) {
        let frames = frames_or_placeholder(stack.as_ref(), context);
        // A sample with no frames landed in the part that was left out.
        let other_part = if self.options.stacks.parts().user { "[kernel]" } else { "[user]" };
        let frames = if leaf.is_none() && &*frames[0].name == NO_STACK {
            [Frame::marker(other_part)].into()
        } else {
            frames
        };
        self.functions.count(leaf.iter().chain(&*frames), weight, &self.options);
        if let Some(flame) = &mut self.flame {
            flame.add(comm, &frames, leaf, weight.amount(&self.options));
        }
    }
}
