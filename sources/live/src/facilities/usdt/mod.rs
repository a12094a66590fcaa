//! Static probes, which a program's authors have placed in it.
//!
//! An event's name is `provider:probe(signature)@file`, of which only `probe` is needed.

mod notes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use globset::Glob;
use perf_event_open_sys::bindings as abi;
use prof_core::source::{Origin, Subscription};
use prof_core::{FieldType, Schema};

use super::probes::arguments::{self, Signature};
use crate::facility::{
    Argument, Facility, Lookup, MAX_ARGUMENTS, Opening, SampledEvent, register_facility,
};
use crate::perf::EventPlan;
use crate::system::target::Target;
use notes::Site;

pub(crate) const FACILITY: &str = "usdt";
/// Of all the probes in a run.
pub(crate) const MAX_SITES: usize = 512;

register_facility!(Usdt);

struct Usdt;

/// A static probe in one file.
#[derive(Debug)]
pub struct StaticProbe {
    /// As in `postgresql:query__start`.
    pub name: String,
    /// The program or library.
    pub file: PathBuf,
    sites: Vec<Site>,
}

impl StaticProbe {
    /// Those that `pattern@file` names. Without a file, it looks in the target and its libraries.
    pub fn find(text: &str, target: &Target) -> Result<Vec<Self>> {
        let (pattern, file) =
            text.split_once('@').map_or((text, None), |(name, file)| (name, Some(file)));
        let glob = Glob::new(pattern)?.compile_matcher();
        let is_named = |site: &Site| {
            glob.is_match(&site.name) || site.name.split(':').skip(1).any(|own| glob.is_match(own))
        };
        let (mut files, mut found) = (target.files(file)?, Vec::new());
        files.dedup();
        for path in files {
            let sites = notes::sites(&path)
                .or_else(|error| if file.is_some() { Err(error) } else { Ok(Vec::new()) })?;
            let mut by_name = BTreeMap::<_, Vec<_>>::new();
            for site in sites.into_iter().filter(is_named) {
                by_name.entry(site.name.clone()).or_default().push(site);
            }
            // Several processes may have the same library.
            by_name.retain(|name, _| {
                !found
                    .iter()
                    .any(|known: &Self| known.name == *name && is_same_file(&known.file, &path))
            });
            found.extend(by_name.into_iter().map(|(name, sites)| Self {
                name,
                file: path.clone(),
                sites,
            }));
        }
        Ok(found)
    }

    /// At how many places it fires.
    pub fn site_count(&self) -> usize {
        self.sites.len()
    }

    /// Whether the program skips it until a tracer asks for it.
    pub fn has_semaphore(&self) -> bool {
        self.sites.iter().any(|site| site.semaphore != 0)
    }

    /// The type of each argument, if prof can read it at every site.
    pub fn argument_types(&self) -> Vec<Option<FieldType>> {
        let at = |site: &Site, index: usize| Some((*site.arguments.get(index)?)?.0);
        let everywhere = |index| {
            self.sites.iter().map(|site| at(site, index)).reduce(|first, other| other.and(first))?
        };
        (0..self.sites[0].arguments.len().min(MAX_ARGUMENTS)).map(everywhere).collect()
    }

    fn arguments(&self, site: &Site, Signature(declared): &Signature) -> Result<Vec<Argument>> {
        let (name, types, mut all) = (&self.name, self.argument_types(), Vec::new());
        ensure!(declared.len() <= types.len(), "{name} has only {} arguments", types.len());
        for (index, own_type) in types.into_iter().enumerate() {
            let (declared, number) = (declared.get(index).cloned().flatten(), index + 1);
            let Some((own_type, (_, place))) =
                own_type.zip(site.arguments.get(index).copied().flatten())
            else {
                ensure!(declared.is_none(), "prof cannot read argument {number} of {name}");
                continue;
            };
            let (name, ty) = declared.unwrap_or((format!("arg{number}"), None));
            all.push(Argument { name, ty: ty.unwrap_or(own_type), place });
        }
        Ok(all)
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path| rustix::fs::stat(path).ok().map(|facts| (facts.st_dev, facts.st_ino));
    identity(one) == identity(other)
}

/// Also gives the signature as it was typed, and as it is understood.
fn find<'a>(origin: &'a Origin, target: &Target) -> Result<(Vec<StaticProbe>, &'a str, Signature)> {
    let Origin::Events { name: text, .. } = origin else { bail!("there is no event {origin}") };
    let (probe, file) = text.split_at(text.find('@').unwrap_or(text.len()));
    let (name, signature) = Signature::split(probe)?;
    let found = StaticProbe::find(&format!("{name}{file}"), target)?;
    ensure!(!found.is_empty(), "there is no static probe {name}{file}; `prof usdt` lists them");
    Ok((found, &probe[name.len()..], signature))
}

impl Facility for Usdt {
    fn name(&self) -> &'static str {
        FACILITY
    }

    fn look_up(&self, origin: &Origin, lookup: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        let (found, typed, signature) = find(origin, &lookup.target)?;
        let describe = |probe: StaticProbe| {
            let fields =
                arguments::fields(&probe.arguments(&probe.sites[0], &signature)?).collect();
            let schema = Schema { name: format!("{FACILITY}:{}", probe.name), fields };
            let name = format!("{}{typed}@{}", probe.name, probe.file.display());
            Ok((Origin::Events { facility: FACILITY.into(), name }, schema))
        };
        found.into_iter().map(describe).collect()
    }

    fn open(&self, run: &mut Opening, wanted: &[&Subscription]) -> Result<()> {
        let before = run.sampled.len();
        for wanted in wanted {
            let (found, _, signature) = find(&wanted.origin, &Target::default())?;
            for (probe, site) in
                found.iter().flat_map(|probe| probe.sites.iter().map(move |site| (probe, site)))
            {
                let mut plan = EventPlan::uprobe(&probe.name, &probe.file, site.offset, false)?;
                plan.set_semaphore(
                    site.semaphore.try_into().context("its semaphore is too far into the file")?,
                );
                plan.attributes.sample_type |= u64::from(abi::PERF_SAMPLE_RAW);
                let mut event = SampledEvent::new(wanted, plan);
                arguments::fetch(probe.arguments(site, &signature)?, &mut event);
                run.sampled.push(event);
            }
        }
        let sites = run.sampled.len() - before;
        ensure!(
            sites <= MAX_SITES,
            "these static probes fire at {sites} places, and a run can have {MAX_SITES}"
        );
        Ok(())
    }
}
