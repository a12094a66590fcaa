//! Puts a window's answer together: each service with its causes, single requests, and upstreams.

use std::cmp::Reverse;

use prof_core::report::Row;
use prof_core::stack::Frame;
use prof_core::{Error, Follow, Nanos, Window};

use super::contrast::{Contrast, NOTABLE};
use super::services::{Request, Service, Services, Side};
use super::text::Text;
use super::{Options, rows};
use crate::causes::{Cause, group};
use crate::waits::{Root, Tables};
use crate::wording::{count, name};

/// How many addresses of each side the text has, without `--all`.
const MAX_ADDRESSES: usize = 10;

pub(super) struct Answer<'a> {
    pub(super) options: &'a Options,
    pub(super) window: Window,
    pub(super) services: &'a Services,
    pub(super) slowest: &'a [Request],
    pub(super) tables: Option<Tables<'a>>,
}

impl Answer<'_> {
    pub(super) fn rows(&self) -> Result<Vec<Row>, Error> {
        let mut text = Text::default();
        self.services(&mut text)?;
        for request in self.slowest {
            let shares = request.shares.iter().flat_map(|shares| shares.iter().cloned());
            let causes = self.tables.map(|tables| group(tables, shares)).unwrap_or_default();
            let service = &self.services[request.service];
            if self.options.slowest.is_some() {
                text.part()?;
                text.waterfall(service, request, &causes)?;
            }
            text.0.push(rows::request(service, request, &causes)?);
        }
        self.upstreams(&mut text)?;
        Ok(text.0)
    }

    fn of_side(&self, side: Side) -> impl Iterator<Item = &Service> {
        self.services.all.iter().filter(move |one| one.side == side && !one.figures.is_empty())
    }

    fn limit(&self) -> usize {
        if self.options.all { usize::MAX } else { MAX_ADDRESSES }
    }

    fn explains(&self, contrast: &Contrast) -> bool {
        let is_asked = self.options.all || self.options.than.is_some();
        !contrast.extra_causes.is_empty() && (is_asked || contrast.has_tail())
    }

    fn services(&self, text: &mut Text) -> Result<(), Error> {
        let contrast = |service: &Service| {
            let tables = self.tables.filter(|_| service.figures.tally.count() > 0)?;
            Some(Contrast::new(&service.figures.tally, self.options.than.is_some(), tables))
        };
        let mut all: Vec<_> = self.of_side(Side::Server).map(|one| (one, contrast(one))).collect();
        all.sort_by_key(|(service, contrast)| {
            let explained = contrast.as_ref().filter(|contrast| self.explains(contrast));
            let lost = explained.map(|it| it.extra().0.saturating_mul(it.slow_count()));
            Reverse((lost, service.figures.tally.count()))
        });
        if all.is_empty() {
            text.line(self.options.why_none(!self.services.all.is_empty()), 0)?;
        }
        for (place, (service, contrast)) in all.iter().enumerate() {
            let first = text.0.len();
            if self.tables.is_some() {
                text.part()?;
            }
            text.0.push(rows::service(service, self.window)?);
            text.omissions(service, self.window.end)?;
            contrast.iter().try_for_each(|contrast| self.contrast(service, contrast, text))?;
            if place >= self.limit() {
                let hidden: Vec<_> =
                    text.0.drain(first..).map(|row| row.shown_in_text(false)).collect();
                text.0.extend(hidden);
            }
        }
        self.say_hidden(all.len(), text)?;
        let first = all.first().and_then(|(_, contrast)| contrast.as_ref());
        let cause = first.filter(|it| self.explains(it)).map(|it| &it.extra_causes[0]);
        let Some(advice) = cause.and_then(|cause| self.advice(cause)) else { return Ok(()) };
        text.part()?;
        text.line(&format!("Next: {advice}."), 0)
    }

    fn say_hidden(&self, addresses: usize, text: &mut Text) -> Result<(), Error> {
        match addresses.saturating_sub(self.limit()) {
            0 => Ok(()),
            more => text.line(&format!("not shown: {more} more, which --all shows"), 0),
        }
    }

    fn contrast(
        &self,
        service: &Service,
        contrast: &Contrast,
        text: &mut Text,
    ) -> Result<(), Error> {
        let (slow, all) = (count(contrast.slow_count(), "request"), service.figures.tally.count());
        let who = match self.options.than {
            Some(_) => format!("{slow} over --than"),
            None if all < 100 => "slowest request".into(),
            None => format!("slowest 1% ({slow})"),
        };
        let more =
            if contrast.slow_count() == all { " on average" } else { " more than a typical one" };
        if all > 1 || self.options.than.is_some() {
            text.part()?;
        }
        if self.explains(contrast) {
            text.timed(&format!("The {who} took "), contrast.extra(), &format!("{more}:"), 0)?;
            text.causes(&contrast.extra_causes, contrast.extra(), self.options.all)?;
            for cause in &contrast.extra_causes {
                text.0.push(rows::tail_cause(
                    service,
                    cause,
                    contrast.requests_with(cause),
                    self.window,
                )?);
            }
        } else if contrast.slow_count() == 0 {
            text.line("No request took longer than --than.", 0)?;
        } else if all > 1 {
            // A few very slow requests are lost in the mean of so many.
            let has_outlier = self.options.than.is_none()
                && all > 100
                && service.figures.tally.longest.0 / 10
                    > (contrast.typical_mean + contrast.extra()).max(Nanos::millis(1)).0;
            let (lead, advice) = if has_outlier {
                ("", " A few took far longer, and --than explains those.")
            } else {
                ("No request was much slower than the rest. ", "")
            };
            text.timed(
                &format!("{lead}The {who} took "),
                contrast.extra(),
                &format!("{more}.{advice}"),
                0,
            )?;
        }
        if !contrast.typical_causes.is_empty()
            && (self.options.all || contrast.typical_mean >= NOTABLE)
        {
            text.part()?;
            text.timed("A typical request took ", contrast.typical_mean, ":", 0)?;
            text.causes(&contrast.typical_causes, Nanos(0), self.options.all)?;
        }
        Ok(())
    }

    fn advice(&self, cause: &Cause) -> Option<String> {
        let (culprit, _) = *cause.culprits().first()?;
        let is_in_scope =
            self.services.all.iter().any(|service| {
                service.side != Side::Unreported && service.process.pid == culprit.pid
            });
        let (frames, who) = (cause.frames(), name(&culprit));
        let lacks_stack = frames.len() == Frame::count_kernel(frames) && !self.options.no_stacks;
        let may_follow = !is_in_scope && self.options.follow != Follow::Stacks;
        match cause.root() {
            Root::Running | Root::Timer | Root::Disk | Root::Outside
                if lacks_stack && may_follow =>
            {
                Some(format!(
                    "trace again with `--follow stacks`, to see where in its code {who} was"
                ))
            }
            Root::Runqueue => Some(format!(
                "`prof profile -g -p {} -d 10` shows what {who} does with the CPU",
                culprit.pid
            )),
            _ => self
                .options
                .slowest
                .is_none()
                .then(|| "add `--slowest 3`, to see single requests".into()),
        }
    }

    fn upstreams(&self, text: &mut Text) -> Result<(), Error> {
        let mut all: Vec<_> = self.of_side(Side::Client).collect();
        all.sort_by_key(|service| Reverse(service.figures.tally.count()));
        if !all.is_empty() {
            text.part()?;
            text.line("Waits for other servers:", 0)?;
        }
        for (place, service) in all.iter().enumerate() {
            text.0.push(rows::service(service, self.window)?.shown_in_text(place < self.limit()));
            if place < self.limit() {
                text.omissions(service, self.window.end)?;
            }
        }
        self.say_hidden(all.len(), text)
    }
}
