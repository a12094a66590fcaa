//! Tries each backend and feature, and says how to fix those that fail.

mod features;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use prof_core::report::{Column, Report, Row, RowType};
use prof_sources::internal::Requirement;
use prof_sources::{Backend, Live, Scope, Settings};
use serde_json::json;

pub use features::Feature;

static CHECK: RowType = RowType::table(
    "check",
    &[
        Column::label("backend").titled("backend"),
        Column::label("feature").titled("feature"),
        Column::label("works").titled("works"),
        Column::label("remarks").titled("remarks"),
        Column::label("fixes"),
    ],
);

/// What works with this kernel and these privileges.
pub struct Diagnosis(Vec<Check>);

struct Check {
    backend: Backend,
    feature: Feature,
    /// The source's notes, or why it failed.
    outcome: Result<Vec<String>>,
    missing: BTreeSet<Requirement>,
}

/// Opens each backend with each feature in turn, and traces nobody.
pub fn examine() -> Diagnosis {
    examine_with(&Settings::default())
}

/// The same with these settings, whatever backend they choose.
pub fn examine_with(settings: &Settings) -> Diagnosis {
    let mut checks = Vec::new();
    for backend in [Backend::Bpf, Backend::Perf, Backend::Switch] {
        let states = Check::run(backend, Feature::States, settings);
        let may_have_more = backend != Backend::Switch && states.outcome.is_ok();
        checks.push(states);
        if may_have_more {
            checks.extend(Feature::EXTRAS.map(|feature| Check::run(backend, feature, settings)));
        }
    }
    Diagnosis(checks)
}

impl Diagnosis {
    /// Whether any backend works.
    pub fn can_trace(&self) -> bool {
        self.0.iter().any(|check| check.outcome.is_ok())
    }

    /// A row for each check, then each fix once.
    pub fn reports(&self) -> Result<Vec<Report>> {
        let (system, user) = (rustix::system::uname(), rustix::process::geteuid().as_raw());
        let (release, machine) =
            (system.release().to_string_lossy(), system.machine().to_string_lossy());
        let title = format!("Linux {release} on {machine}, as user {user}");
        let mut reports = [title, String::new()].map(Report::Remark).to_vec();
        for check in &self.0 {
            reports.push(Report::Row(check.row()?));
        }
        let missing: BTreeSet<_> = self.0.iter().flat_map(|check| &check.missing).collect();
        let mut by_fix: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        missing.iter().for_each(|one| by_fix.entry(one.fix()).or_default().push(one.lack()));
        for (fix, problems) in by_fix.iter().rev() {
            let lines = [String::new(), format!("{}:", problems.join("; ")), format!("  {fix}")];
            reports.extend(lines.map(Report::Remark));
        }
        Ok(reports)
    }
}

impl Check {
    fn run(backend: Backend, feature: Feature, settings: &Settings) -> Self {
        let mut settings = settings.clone();
        settings.backend = Some(backend);
        // Nothing is launched, so nobody is traced.
        let live =
            feature.needs().and_then(|needs| Live::start(Scope::Launched, &needs, &settings));
        let outcome = live.map(|live| live.started().notes.clone());
        let relevant =
            if outcome.is_ok() { feature.recommended(backend) } else { feature.required(backend) };
        let is_given = |one| one == Requirement::Btf && settings.btf.is_some();
        let missing = relevant.into_iter().filter(|one| !one.is_met() && !is_given(*one)).collect();
        Self { backend, feature, outcome, missing }
    }

    fn row(&self) -> Result<Row> {
        let works = match self.outcome {
            Err(_) => "no",
            Ok(_) if self.missing.is_empty() => "yes",
            Ok(_) => "partly",
        };
        let fixes: Vec<_> = self.missing.iter().map(|one| one.fix()).collect();
        let fields = json!({
            "backend": self.backend.to_string(), "feature": self.feature.name(),
            "works": works, "remarks": self.remarks(), "fixes": fixes,
        });
        Ok(Row::of(&CHECK, &fields)?)
    }

    fn remarks(&self) -> Vec<String> {
        match &self.outcome {
            _ if !self.missing.is_empty() => {
                self.missing.iter().map(|one| one.lack().into()).collect()
            }
            Ok(_) if self.backend == Backend::Switch => {
                vec!["for a command or your own processes; R, RD and W only".into()]
            }
            Ok(notes) => notes.clone(),
            Err(error) => {
                // The other lines of the error are advice, which the fixes replace.
                let (whole, prefix) = (format!("{error:#}"), format!("  {}: ", self.backend));
                vec![
                    whole
                        .lines()
                        .find_map(|line| line.strip_prefix(&prefix))
                        .unwrap_or(&whole)
                        .into(),
                ]
            }
        }
    }
}
