//! Where to probe a program in order to time its functions.
//!
//! A return probe replaces the return address, which exceptions cannot unwind through: the program
//! would abort. So where anything may throw, the function's own ways out are probed instead. The
//! same goes for a kernel whose return probes are [not safe](crate::system::seccomp), and for a
//! processor on which any unwinding may crash at one.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use globset::Glob;
use prof_core::source::{Origin, Role};
use prof_symbols::{Host, Processor};

use super::exits;
use crate::system::binary::{Binary, Function};
use crate::system::seccomp;
use crate::system::target::{self, Target};

/// Each probe takes a descriptor on every CPU, and the kernel some time to remove.
const MAX_FUNCTIONS: usize = 64;
const MAX_PROBES: usize = 256;
/// Calls to these are the last that is seen of the functions which they leave.
const NONLOCAL_EXITS: [(&str, &[&str]); 2] =
    [("libc.", &["longjmp", "__longjmp_chk"]), ("libgcc_s.", &["_Unwind_RaiseException"])];

/// The probes for `function` or `function@file`, where the function may be a glob.
pub(super) fn find(pattern: &str, target: &Target) -> Result<Vec<Origin>> {
    let (function, file) =
        pattern.split_once('@').map_or((pattern, None), |(function, file)| (function, Some(file)));
    let glob = Glob::new(function)?.compile_matcher();
    let is_match = |name: &str| name == function || glob.is_match(name);
    let (files, mut all_names) = (target.files(file)?, Vec::new());
    for path in &files {
        let binary = match Binary::open(path) {
            // A script's interpreter or a loader may still lead to the function.
            Err(_) if files.len() > 1 => continue,
            opened => opened?,
        };
        binary.refuse_go()?;
        let functions = binary.functions();
        let chosen: Vec<_> = functions
            .iter()
            .filter(|one| {
                one.is_callable()
                    && (is_match(&one.name) || is_match(&one.symbol) || is_match(one.unnumbered()))
            })
            .collect();
        if !chosen.is_empty() {
            return probes(&binary, path, &chosen, target).with_context(|| format!("-f {pattern}"));
        }
        all_names.extend(functions.into_iter().map(|function| function.name));
    }
    bail!("no function matches {pattern}{}", suggestion(function, all_names))
}

fn probes(
    binary: &Binary,
    path: &Path,
    chosen: &[&Function],
    target: &Target,
) -> Result<Vec<Origin>> {
    // One of several names for the same code: the one that looks the least like an internal alias.
    let mut by_offset: BTreeMap<u64, &Function> = BTreeMap::new();
    for function in chosen.iter().filter(|function| !function.is_ifunc) {
        let known = by_offset.entry(function.offset).or_insert(function);
        *known = std::cmp::min_by_key(*known, function, |function| function.name.len());
    }
    ensure!(
        !by_offset.is_empty(),
        "{} only chooses among other functions when the program starts; name one of those",
        chosen[0].name
    );
    ensure!(
        by_offset.len() <= MAX_FUNCTIONS,
        "it matches {} functions in {path:?}, and the limit is {MAX_FUNCTIONS}",
        by_offset.len()
    );
    let probes_exits = !Host::READS_PROBES_RETURN
        || target::may_throw(path)
        || target.may_throw()
        || !seccomp::return_probes_are_safe();
    let mut origins = Vec::new();
    for function in by_offset.into_values() {
        let mut sites = vec![(function.offset, Role::Enter)];
        if probes_exits {
            sites.extend(
                exits::find(&binary.code(function)?, function.offset)
                    .with_context(|| format!("cannot find the ends of {}", function.name))?,
            );
        } else {
            sites.push((function.offset, Role::Return));
        }
        // Two probes on one instruction fire in no certain order.
        if sites
            .get(1)
            .is_some_and(|(offset, role)| *offset == function.offset && *role != Role::Return)
        {
            sites.splice(..2, [(function.offset, Role::Pass)]);
        }
        let site = |(offset, role)| Origin::Site {
            function: function.unnumbered().into(),
            file: path.into(),
            offset,
            role,
        };
        origins.extend(sites.into_iter().map(site));
    }
    ensure!(
        origins.len() <= MAX_PROBES,
        "it needs {} probes, and the limit is {MAX_PROBES}",
        origins.len()
    );
    origins.extend(nonlocal_exits(target));
    Ok(origins)
}

/// Fails if there are too many of them in all.
pub(super) fn check_count(origins: &[&Origin]) -> Result<()> {
    let count = |roles: &[Role]| {
        origins
            .iter()
            .filter(|origin| matches!(origin, Origin::Site { role, .. } if roles.contains(role)))
            .count()
    };
    let functions = count(&[Role::Enter, Role::Pass]);
    ensure!(
        functions <= MAX_FUNCTIONS,
        "the patterns match {functions} functions, and the limit is {MAX_FUNCTIONS}"
    );
    Ok(())
}

fn nonlocal_exits(target: &Target) -> Vec<Origin> {
    let mut origins = Vec::new();
    for (library, names) in NONLOCAL_EXITS {
        let Some(path) = target.libraries().iter().find(|path| target::is_called(path, library))
        else {
            continue;
        };
        let functions = Binary::open(path).map(|binary| binary.functions()).unwrap_or_default();
        let found = names
            .iter()
            .filter_map(|name| functions.iter().find(|function| function.name == *name));
        origins.extend(found.map(|function| Origin::Site {
            function: function.name.clone(),
            file: path.clone(),
            offset: function.offset,
            role: Role::Leap,
        }));
    }
    origins
}

fn suggestion(wanted: &str, mut names: Vec<String>) -> String {
    let wanted = wanted.trim_matches('*');
    names.sort();
    names.dedup();
    let likeness = |name: &str| {
        let last = name.rsplit("::").next().unwrap_or(name);
        strsim::jaro_winkler(wanted, name).max(strsim::jaro_winkler(wanted, last))
    };
    let mut near: Vec<_> = names
        .iter()
        .map(|name| (likeness(name), &**name))
        .filter(|(likeness, _)| *likeness > 0.8)
        .collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    match near.iter().take(3).map(|(_, name)| *name).collect::<Vec<_>>() {
        near if near.is_empty() => "; it may be inlined, or the file stripped".into(),
        near => format!("; near names: {}", near.join(", ")),
    }
}
