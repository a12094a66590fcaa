//! The time that interrupts and a hypervisor took from the CPUs. Threads count it as running.

use prof_core::cpu_times::CpuTimes;
use prof_core::report::{Column, Metric, Report, Row, RowType};
use prof_core::{Batch, Context, CpuSet, Error, Kind, Nanos, Setup, Window};
use serde::Serialize;

use crate::wording::percent;

/// The kernel counts in ticks of 10 ms, so shares of less would be rough.
const MIN_BUSY: Nanos = Nanos::millis(500);
/// Shares from which each is worth a sentence, in percent.
const NOTABLE_INTERRUPTS: u64 = 10;
const NOTABLE_THEFT: u64 = 3;

static ROW: RowType = RowType::data(
    "interruptions",
    &[
        Column::duration("busy_ns"),
        Column::duration("irq_ns"),
        Column::duration("softirq_ns"),
        Column::duration("steal_ns"),
        Column::WINDOW,
    ],
)
.with_metrics(Metric::Counter);

#[derive(Serialize)]
struct TimesRow {
    #[serde(flatten)]
    times: CpuTimes,
    #[serde(flatten)]
    window: Window,
}

#[derive(Default)]
pub(crate) struct Interruptions {
    /// A file may lack it.
    kind: Option<Kind>,
    cpus: Option<CpuSet>,
    sum: CpuTimes,
}

impl Interruptions {
    pub(crate) fn want(setup: &mut Setup) -> Self {
        let kind = setup.find(&CpuTimes::origin()).ok().and_then(|found| Some(found.first()?.0));
        kind.into_iter().for_each(|kind| setup.want(kind));
        Self { kind, cpus: setup.cpus().cloned(), sum: CpuTimes::default() }
    }

    pub(crate) fn sample(&mut self, batch: Batch) {
        let Some(kind) = self.kind else { return };
        let own = batch.events().iter().filter(|event| event.kind == kind);
        let chosen =
            own.filter(|event| self.cpus.as_ref().is_none_or(|cpus| cpus.contains(event.cpu)));
        self.sum = chosen
            .filter_map(|event| batch.payload(event))
            .fold(self.sum, |sum, more| sum.combined(more, |a, b| a + b));
    }

    /// Reports the window's times as data, and returns a sentence if they matter.
    pub(crate) fn end_window(
        &mut self,
        window: Window,
        context: &mut Context,
    ) -> Result<Option<String>, Error> {
        let times @ CpuTimes { busy_ns, irq_ns, softirq_ns, steal_ns } =
            std::mem::take(&mut self.sum);
        if busy_ns > Nanos(0) {
            context.report(Report::Row(Row::of(&ROW, &TimesRow { times, window })?));
        }
        let parts = [
            (irq_ns + softirq_ns, NOTABLE_INTERRUPTS, "interrupts"),
            (steal_ns, NOTABLE_THEFT, "the hypervisor"),
        ];
        let notable = parts
            .into_iter()
            .filter(|(time, least, _)| busy_ns >= MIN_BUSY && time.0 >= busy_ns.0 / 100 * least);
        let takers: Vec<_> = notable
            .map(|(time, _, who)| format!("{who} took {}", percent(time, busy_ns)))
            .collect();
        Ok((!takers.is_empty()).then(|| {
            format!("Of the CPUs' busy time, {}. That counts as running.", takers.join(" and "))
        }))
    }
}
