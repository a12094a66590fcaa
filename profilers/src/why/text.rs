//! The answer as text: by default, what matters most in at most 40 lines.

use prof_core::stack::Frame;
use prof_core::{Context, Nanos, Outcome};

use super::lines::Line;
use super::ranking::{Culprit, Ranking, STALL};
use super::{Options, command, headline, paragraph, subject};
use crate::folding::brief;
use crate::waits::{Evidence, Root, Stuck, Verdict};
use crate::wording::{count, doing_in, name, who};

/// The heading and what is said of losses take the rest of 40.
const LINES: usize = 36;
const CLOSING_LINES: usize = 5;
/// A process that sends less than this on accepted sockets may have no more than a control port.
const MIN_ANSWERS: u64 = 5;
const REQUESTS: &str =
    "These threads serve requests. `prof requests`, with the same scope, explains the slow ones.";
/// How many groups of victims the first cause lists, and how many each later one does.
const VICTIMS: [usize; 2] = [3, 1];
const MAX_DEADLOCKS: usize = 3;
/// A cause is left out if the first has this many times its weight.
const MINOR: u64 = 20;

pub(super) fn report(ranking: &Ranking, options: &Options, context: &mut Context) -> Outcome {
    let (all, than) = (options.all, options.than.map(|than| than.span));
    let deadlocks = ranking.deadlocks.iter().take(if all { usize::MAX } else { MAX_DEADLOCKS });
    let mut sections: Vec<_> = deadlocks.map(|one| paragraph::deadlock(ranking, one)).collect();
    let (serial, path) = (command::serial_step(ranking), command::critical_path(ranking, all));

    let causes: Vec<_> =
        ranking.culprits.iter().filter(|one| !is_told_otherwise(ranking, one)).collect();
    let first = causes.first().copied().filter(|first| first.is_problem);
    // Blocking that is small beside a build's length explains little of that.
    let path_leads = ranking.critical_path.as_ref().is_some_and(|path| {
        path.has_many_processes && first.is_none_or(|first| first.wall.0 < path.total().0 / 4)
    }) && !path.is_empty();
    let first = first.map(|first| (first, subject::of(ranking, first)));
    let first = first.as_ref().map(|(culprit, subject)| (*culprit, subject));
    let mut next = None;
    let verdict = match (ranking.deadlocks.first(), first) {
        (Some(deadlock), _) => vec![headline::of_deadlock(deadlock)],
        _ if !serial.is_empty() => serial,
        _ if path_leads => {
            next = Some(
                "`prof profile --wall -- COMMAND` shows where its threads ran and slept".into(),
            );
            vec![command::summary(ranking)]
        }
        (None, first) => {
            next = headline::next_command(ranking, first, (options.follow, than));
            match first {
                Some((culprit, subject)) => vec![headline::of_culprit(ranking, culprit, subject)],
                None => headline::calm(ranking, than),
            }
        }
    };
    let is_calm = first.is_none() && ranking.deadlocks.is_empty();
    sections.insert(0, verdict);
    let place_of_path = path_leads.then_some(sections.len());

    let taken: usize = sections.iter().chain([&path]).map(|lines| lines.len() + 1).sum();
    let taken = taken + ranking.interruptions.iter().count();
    let (shown, left_out) =
        choose(ranking, &causes, all, LINES.saturating_sub(taken + CLOSING_LINES));
    sections.extend(shown);
    sections.insert(place_of_path.unwrap_or(sections.len()), path);
    sections.push(if all { still_waiting(ranking) } else { Vec::new() });

    let mut closing = Vec::new();
    let hidden_deadlocks = ranking.deadlocks.len().saturating_sub(MAX_DEADLOCKS) as u64;
    if hidden_deadlocks > 0 && !all {
        closing
            .push(Line::remark(format!("not shown: {}", count(hidden_deadlocks, "more deadlock"))));
    }
    let largest = left_out.iter().map(|culprit| culprit.weight).max();
    let largest = largest.filter(|largest| !is_calm || largest.0 >= ranking.observed.0 / 10);
    closing.extend(
        largest.map(|largest| {
            Line::not_shown(&count(left_out.len() as u64, "smaller cause"), largest)
        }),
    );
    closing.extend(unanswered(ranking).filter(|_| is_calm));
    closing.extend(undecidable(ranking).filter(|_| !all));
    closing.extend(ranking.interruptions.iter().map(Line::remark));
    closing.extend(next.map(|next| Line::remark(format!("Next: {next}."))));
    closing.extend((ranking.times.answers >= MIN_ANSWERS).then(|| Line::remark(REQUESTS)));
    // A calm answer stays in one piece.
    match sections.iter().filter(|lines| !lines.is_empty()).count() {
        1 => sections[0].extend(closing),
        _ => sections.push(closing),
    }
    for (index, lines) in sections.iter().filter(|lines| !lines.is_empty()).enumerate() {
        let blank = (index > 0).then(|| Line::remark(""));
        blank.iter().chain(lines).try_for_each(|line| line.report(context))?;
    }
    Ok(())
}

/// A deadlock and a command's serial step have paragraphs of their own.
fn is_told_otherwise(ranking: &Ranking, culprit: &Culprit) -> bool {
    let main = culprit.main();
    let mut members = ranking.deadlocks.iter().flat_map(|deadlock| &deadlock.cycle);
    ranking.serial == Some((main.last_id, main.leaf.root))
        || main.leaf.root == Root::Open
            && members.any(|member| member.thread.serial == main.last.members[0].0.serial)
}

/// The paragraphs that fit in `room` lines, and the causes that are left out. None of those is
/// larger than one that is shown, unless that one is a problem and it is not.
fn choose<'r, 'a>(
    ranking: &Ranking<'a>,
    causes: &[&'r Culprit<'a>],
    all: bool,
    mut room: usize,
) -> (Vec<Vec<Line>>, Vec<&'r Culprit<'a>>) {
    let write = |culprit: &Culprit<'a>, groups| {
        paragraph::lines(ranking, culprit, &subject::of(ranking, culprit), groups)
    };
    if all {
        return (causes.iter().map(|culprit| write(culprit, usize::MAX)).collect(), Vec::new());
    }
    let causes: Vec<_> =
        causes.iter().copied().filter(|one| one.verdict != Verdict::Idle).collect();
    let first = causes.first().filter(|first| first.is_problem);
    let least = first.map_or(ranking.observed.0 / 4, |first| first.weight.0 / MINOR);
    let matters = |culprit: &Culprit| {
        let is_noise = culprit.is_run_delay() && culprit.wall.0 < ranking.observed.0 / 100;
        !is_noise
            && (culprit.weight.0 >= least
                || culprit.is_problem
                    && first.is_some_and(|first| culprit.longest.0 > first.longest.0))
    };
    // After the first, they go by size, so that whatever does not fit is smaller.
    let mut order: Vec<_> = (0..causes.len()).filter(|index| matters(causes[*index])).collect();
    order.sort_by_key(|index| {
        (*index > 0 || first.is_none(), std::cmp::Reverse(causes[*index].weight))
    });
    let smallest_problem = order.iter().rposition(|index| causes[*index].is_problem);
    let mut shown = Vec::new();
    for (place, index) in order.into_iter().enumerate() {
        let is_large = causes[index].weight.0 >= first.map_or(0, |first| first.weight.0 / 2);
        let lines = write(causes[index], VICTIMS[shown.len().min(1)]);
        if Some(place) > smallest_problem && !is_large || !shown.is_empty() && lines.len() >= room {
            break;
        }
        room = room.saturating_sub(lines.len() + 1);
        shown.push((index, lines));
    }
    shown.sort_by_key(|(index, _)| *index);
    let is_left_out = |index: &usize| shown.iter().all(|(shown, _)| shown != index);
    let left_out = (0..causes.len()).filter(is_left_out).map(|index| causes[index]).collect();
    (shown.into_iter().map(|(_, lines)| lines).collect(), left_out)
}

/// A poll may be for other clients, or may be a runtime's way to wait for a lock or a child.
fn unanswered(ranking: &Ranking) -> Option<Line> {
    let polls = ranking
        .all_chains()
        .map(|chain| chain.first)
        .filter(|first| first.step.evidence == Evidence::Delay);
    let poll =
        polls.max_by_key(|poll| poll.sum.longest).filter(|poll| poll.sum.longest.0 >= STALL)?;
    let words = format!("But {} left a request unanswered, and only polled,", who(&poll.members));
    Some(Line::verdict(
        &words,
        Some(poll.sum.longest.0),
        ". prof cannot see what that request needed.",
        None,
    ))
}

/// A thread that is never woken gives no chain to judge it by.
fn undecidable(ranking: &Ranking) -> Option<Line> {
    let is_unknown = |one: &&Stuck| {
        one.is_long && matches!(one.evidence, Evidence::Thread | Evidence::Unexplained)
    };
    let threads =
        Some(ranking.stuck.iter().filter(is_unknown).count() as u64).filter(|count| *count > 0)?;
    let lack = if ranking.lacks_reasons {
        "for reasons that the trace does not give"
    } else {
        "with no sign of whether for work or for a lock"
    };
    Some(Line::remark(format!(
        "Still asleep, {lack}: {}. --all lists them.",
        count(threads, "thread")
    )))
}

fn still_waiting(ranking: &Ranking) -> Vec<Line> {
    let mut groups: Vec<Vec<&Stuck>> = Vec::new();
    let mut places = rustc_hash::FxHashMap::default();
    for one in &ranking.stuck {
        let key = (crate::pools::pattern(&one.wait.thread.comm), one.wait.past.reason, &one.frames);
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(one);
    }
    let mut lines = Vec::new();
    for group in groups {
        let (first, others) = (group[0], group.len() - 1);
        let others = if others > 0 { format!(" and {others} like it") } else { String::new() };
        let status = match first.evidence {
            _ if first.is_blocked() => {
                if first.is_long {
                    "stuck"
                } else {
                    "blocked"
                }
            }
            evidence if evidence.proves_idleness() => "idle",
            _ => "asleep",
        };
        let (past, threads) = (&first.wait.past, name(&first.wait.thread) + &others);
        let age: Nanos = past.end - past.start;
        lines.push(Line::still_waiting(&threads, status, first.wait.at_least, age));
        let (kernel, user) = first.frames.split_at(Frame::count_kernel(&first.frames));
        let stack = if first.frames.is_empty() { "(no stack)".into() } else { brief(user) };
        lines.push(Line::activity(doing_in(past.state, past.reason), &stack));
        lines.extend((!kernel.is_empty()).then(|| Line::activity("kernel", &brief(kernel))));
    }
    lines
}
