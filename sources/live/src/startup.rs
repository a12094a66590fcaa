//! Opens every registered facility for a run, and chooses the scheduler's backend.

use anyhow::{Result, anyhow};
use prof_core::Follow;
use prof_core::source::{Needs, Subscription};
use prof_kernel::{Backend, host};

use crate::facility::{self, Facility, Opening, Stage};
use crate::system::Unprivileged;

/// Why each backend before the chosen one failed.
pub(crate) type Failures = Vec<(Backend, anyhow::Error)>;

pub(crate) fn open_all(run: &mut Opening) -> Result<(Backend, Failures)> {
    let (needs, facilities) = (run.needs, facility::all());
    for wanted in &needs.subscriptions {
        facility::serving(&wanted.origin)?;
    }
    for facility in &facilities {
        facility.prepare(run, &subscriptions_of(*facility, needs));
    }
    let chosen = open_scheduler(run, &facilities)?;
    for facility in facilities.iter().filter(|one| !matches!(one.stage(), Stage::Scheduler(_))) {
        let mut wanted = subscriptions_of(*facility, needs);
        wanted.retain(|_| !(run.is_counting && needs.counting_is_enough));
        for wanted in &wanted {
            log::debug!("asking the facility {} for {}", facility.name(), wanted.origin);
        }
        facility.open(run, &wanted)?;
    }
    run.notes.extend(namespace_note(needs).map(String::from));
    Ok(chosen)
}

fn namespace_note(needs: &Needs) -> Option<&'static str> {
    if needs.stacks.user && !host::proc_is_ours() {
        return Some(
            "/proc is that of another pid namespace, so user stacks may have no names; mount prof's own there",
        );
    }
    (needs.follow != Follow::None && host::pid_namespace().is_some()).then_some(
        "prof is in a pid namespace, and cannot name or follow threads outside it; \
         give its container the host's pid namespace",
    )
}

fn subscriptions_of<'a>(facility: &dyn Facility, needs: &'a Needs) -> Vec<&'a Subscription> {
    needs
        .subscriptions
        .iter()
        .filter(|wanted| wanted.origin.facility() == facility.name())
        .collect()
}

fn open_scheduler(run: &mut Opening, all: &[&dyn Facility]) -> Result<(Backend, Failures)> {
    let mut failures = Vec::new();
    for facility in all {
        let Stage::Scheduler(backend) = facility.stage() else { continue };
        if run.settings.backend.is_some_and(|chosen| chosen != backend) {
            continue;
        }
        let notes = run.notes.len();
        match facility.open(run, &subscriptions_of(*facility, run.needs)) {
            Ok(()) => {
                log::debug!("reading the scheduler's events with the {backend} backend");
                return Ok((backend, failures));
            }
            Err(error) => {
                log::debug!("cannot use the {backend} backend: {error:#}");
                run.notes.truncate(notes);
                failures.push((backend, error));
            }
        }
    }
    Err(no_backend(&failures))
}

fn no_backend(failures: &Failures) -> anyhow::Error {
    let mut message = String::from("cannot read the scheduler's events");
    for (backend, error) in failures {
        message += &format!("\n  {backend}: {error:#}");
    }
    let lacks_rights = failures.iter().any(|(_, error)| error.is::<Unprivileged>());
    if host::in_user_namespace() && failures.iter().any(|(backend, _)| *backend != Backend::Switch)
    {
        message += "\nprof is in a user namespace, as in a rootless container, where no capability lets it trace. Run it outside";
    } else if lacks_rights && rustix::process::geteuid().is_root() {
        message +=
            "\nprof is root, but lacks capabilities. Give its container CAP_BPF and CAP_PERFMON";
    } else if lacks_rights {
        message += "\nRun prof with sudo";
        if let Some(program) =
            std::env::current_exe().ok().filter(|_| failures[0].0 == Backend::Bpf)
        {
            let program = program.display();
            message += &format!(", or grant it once: sudo setcap cap_bpf,cap_perfmon+ep {program}");
        }
    }
    anyhow!(message + "\n`prof doctor` says what works here")
}
