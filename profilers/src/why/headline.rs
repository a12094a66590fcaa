//! The sentence that the answer starts with, and the command that it ends with.

use prof_core::stack::Frame;
use prof_core::{Follow, Nanos};

use super::lines::Line;
use super::paragraph::victims;
use super::ranking::{Culprit, Ranking};
use super::subject::Subject;
use crate::disk_queues;
use crate::folding::{brief, main_function};
use crate::waits::{Deadlock, Root, Verdict, is_goroutine};
use crate::wording::{count, members, name, percent, who};

/// A wait is an outlier if it has this many times the mean length.
const OUTLIER: u64 = 10;
/// A calm answer says how to have a wait this long explained.
const NOTABLE: Nanos = Nanos::millis(20);

pub(super) fn of_deadlock(deadlock: &Deadlock) -> Line {
    let mut names: Vec<_> = deadlock.cycle.iter().map(|member| name(&member.thread)).collect();
    let last = names.pop().unwrap_or_default();
    Line::remark(match names.is_empty() {
        true => format!("Deadlock: {last} waits for a lock that it holds itself."),
        false => format!(
            "Deadlock: {} and {last} wait for each other, and will never go on.",
            names.join(", ")
        ),
    })
}

/// The longest wait, if it is far longer than most.
fn outlier(culprit: &Culprit) -> Option<Nanos> {
    let is_longest = |chain: &&super::ranking::Chain| chain.leaf.sum.longest == culprit.longest;
    let sum = culprit.counted().find(is_longest)?.leaf.sum;
    Some(culprit.longest.0).filter(|longest| longest.0 / OUTLIER > sum.total.0 / sum.calls.max(1))
}

pub(super) fn of_culprit(ranking: &Ranking, culprit: &Culprit, subject: &Subject) -> Line {
    let lead = if culprit.verdict == Verdict::Blocked { "" } else { "Most likely, " };
    let place = subject.function.as_ref().map(|function| format!(" in {function}"));
    let deed = format!("{lead}{}{}", subject.deed, place.unwrap_or_default());
    let held = members(victims(ranking, culprit).iter().flat_map(|group| group.firsts()));
    let held = match held.as_slice() {
        [] => None,
        [_] => Some(who(&held)),
        [(first, _), ..] => {
            Some(count(held.len() as u64, if is_goroutine(first) { "goroutine" } else { "thread" }))
        }
    };
    let verb = if culprit.verdict == Verdict::Blocked { "held up" } else { "kept" };
    let waiting = if culprit.verdict == Verdict::Blocked { "" } else { " waiting" };
    let effects = [
        subject.holding.as_ref().map(|lock| format!(" while {lock}")),
        subject.stalls_loop.then(|| ", which stalled its event loop".into()),
        held.map(|held| format!(", and {verb} {held}{waiting}")),
        Some(".".into()),
    ];
    let effect: String = effects.into_iter().flatten().collect();
    // A thread's name keeps its case.
    let is_phrase =
        ["the ", "a ", "several ", "stop-the-world "].iter().any(|start| deed.starts_with(start));
    let deed = if is_phrase { deed[..1].to_uppercase() + &deed[1..] } else { deed };
    Line::verdict(&deed, Some(culprit.wall), &effect, outlier(culprit))
}

/// For a window in which no culprit is a problem.
pub(super) fn calm(ranking: &Ranking, than: Option<Nanos>) -> Vec<Line> {
    if ranking.times.is_empty() {
        return vec![Line::remark(match ranking.observed {
            Nanos(0) => "prof was stopped for all of this window.",
            _ => "No thread in this window was both in scope and allowed by any --filter.",
        })];
    }
    let is_most = |time: Nanos| time.0 > ranking.observed.0 / 2;
    if let Some(busiest) = ranking.times.busiest.as_ref().filter(|one| is_most(one.run_time)) {
        let frames = ranking.samples.shared_by_most(&busiest.samples);
        let place =
            main_function(frames).map(|function| format!(" in {function}")).unwrap_or_default();
        let deed =
            format!("Nothing was blocked for long, but {} ran{place}", name(&busiest.thread));
        let share =
            format!(", which is {} of its time.", percent(busiest.run_time, busiest.time_in_scope));
        let stack = Some(brief(frames)).filter(|stack| !stack.is_empty());
        let verdict = Line::verdict(&deed, Some(busiest.run_time), &share, None);
        return [verdict]
            .into_iter()
            .chain(stack.map(|stack| Line::activity("running", &stack)))
            .collect();
    }
    let blocked = ranking.culprits.iter().filter(|culprit| culprit.verdict == Verdict::Blocked);
    let longest = blocked.map(|culprit| culprit.longest.0).max();
    let words = match (longest, than) {
        (None, Some(_)) => "Nothing was blocked for longer than --than.",
        (None, None) => "Nothing was blocked in this window.",
        (Some(_), _) => "Nothing was blocked for long.",
    };
    vec![Line::verdict(words, None, "", longest)]
}

fn explain_long_waits(longest: Nanos) -> String {
    let millis = 10u64.pow((longest.0 / 2_000_000).ilog10());
    format!("add `--than {millis}ms`, to explain only the long waits")
}

/// What would tell more about the first culprit.
pub(super) fn next_command(
    ranking: &Ranking,
    first: Option<(&Culprit, &Subject)>,
    (follow, than): (Follow, Option<Nanos>),
) -> Option<String> {
    let scope =
        |thread: &prof_core::Thread, is_in_scope: bool| match ranking.is_launch && is_in_scope {
            true => "-- COMMAND".to_owned(),
            false => format!("-p {} -d 10", thread.pid),
        };
    let Some((culprit, subject)) = first else {
        let blocked = ranking
            .culprits
            .iter()
            .filter(|one| one.verdict == Verdict::Blocked && !one.is_run_delay());
        if let Some(longest) = blocked
            .map(|one| one.longest.0)
            .max()
            .filter(|longest| than.is_none() && *longest >= NOTABLE)
        {
            return Some(explain_long_waits(longest));
        }
        let busiest =
            ranking.times.busiest.as_ref().filter(|one| one.run_time.0 > ranking.observed.0 / 2)?;
        return Some(format!(
            "`prof profile -g {}` shows where its CPU time goes",
            scope(&busiest.thread, true)
        ));
    };
    let (thread, _) = subject.threads.first()?;
    let is_in_scope = ranking.times.has(thread.serial);
    let has_user_frames = subject.frames.len() > Frame::count_kernel(subject.frames);
    let (who, scope) = (name(thread), scope(thread, is_in_scope));
    Some(match (culprit.root(), outlier(culprit)) {
        (Root::Runqueue, _) => {
            format!("`prof profile -g {scope}` shows what {who} does with the CPU")
        }
        (Root::Outside, _) if !is_in_scope => {
            format!("add {} to -p, to see what {who} was doing", thread.pid)
        }
        _ if !is_in_scope
            && !has_user_frames
            && follow != Follow::Stacks
            && culprit.main().last.parent.is_some() =>
        {
            format!("trace again with `--follow stacks`, to see where in its code {who} was")
        }
        (_, Some(longest)) if than.is_none() && longest >= Nanos::millis(2) => {
            explain_long_waits(longest)
        }
        (Root::Running, _) => format!("`prof profile -g {scope}` shows where its CPU time goes"),
        (Root::Disk, _)
            if super::paragraph::queue_of(ranking, culprit)
                .is_some_and(|queue| queue.verdict != disk_queues::Verdict::Idle) =>
        {
            "`prof blktrace --than 10ms` shows each disk's slow requests, and who issued them"
                .into()
        }
        (Root::Disk, _) => {
            format!("`prof task-state -D -g --than 1ms {scope}` lists the slow operations")
        }
        (Root::Readers, _) => {
            format!("`prof task-state -g --than 10ms {scope}` shows which readers wait, and where")
        }
        (Root::Quota, _) => "raise the cgroup's limit in cpu.max, or use less CPU time".into(),
        _ => return None,
    })
}
