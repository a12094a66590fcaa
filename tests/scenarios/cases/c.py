"""C programs: locks of each kind, deadlocks, and the options that narrow an answer."""

from harness import checks, phrases, programs
from harness.planted import Planted, logged, spans_of
from harness.process import Process
from harness.prof import Mode, Prof
from harness.registry import scenario
from harness.stage import Stage

from .common import file_lock

CYCLE = ("accounts_lock", "journal_lock", "post_payment", "audit_journal")


@scenario("c/mutex-sleep", quick=True, work="call_backend", workers=4)
@scenario("c/mutex-compute", work="rebuild_index", workers=4)
@scenario("c/mutex-200-threads", work="call_backend", workers=200)
@scenario("c/mutex-2000-threads", quick=True, work="call_backend", workers=2000)
def mutex(stage: Stage, prof: Prof, work: str, workers: int) -> None:
    app = stage.start_ready(*programs.c(stage, "mutex"), work, workers)
    checks.cause(prof.explain(app), logged(app), "cache_lock", work, "read_cache")


@scenario("c/mutex-two-sleeps")
def two_sleeps(stage: Stage, prof: Prof) -> None:
    """So many threads make prof sample stacks, and each of the holder's sleeps still needs its own."""
    app = stage.start_ready(*programs.c(stage, "mutex"), "call_either", 6000)
    checks.cause(prof.explain(app), logged(app, "backend"), "cache_lock", "call_backend", "read_cache")


@scenario("c/slow-holder", quick=True)
def slow_holder(stage: Stage, prof: Prof) -> None:
    """The holder still sleeps when prof ends, and two threads still wait. That is no deadlock."""
    app = stage.start_ready(*programs.c(stage, "holder"))
    answer = prof.explain(app)
    [[tid, since]] = app.records("holding")
    planted = Planted({tid}, (prof.stopped_ns - since) / 1e9)
    checks.cause(answer, planted, "config_lock", "fetch_config", "read_config")


@scenario("c/condvar-reply", quick=True)
def condvar_reply(stage: Stage, prof: Prof) -> None:
    app = stage.start_ready(*programs.c(stage, "condvar"))
    checks.cause(prof.explain(app), logged(app), "look_up", "await_reply", may_be_unsure=True)


@scenario("c/rwlock-readers", quick=True)
def rwlock_readers(stage: Stage, prof: Prof) -> None:
    """The longest reader is not the last to leave."""
    app = stage.start_ready(*programs.c(stage, "rwlock"))
    answer, planted = prof.explain(app), logged(app)
    if phrases.READERS not in answer.cause:
        checks.culprit(answer, planted)
    checks.finding(answer, planted, "table_lock", "update_table")
    checks.omits(answer, "innocent_nap")


@scenario("c/deadlock-launched")
def deadlock_launched(stage: Stage, prof: Prof) -> None:
    app = prof.launch(*programs.c(stage, "cycle"), seconds=2)
    checks.deadlock(prof.answer(), _members(app), *CYCLE)


@scenario("c/deadlock-attached", quick=True)
def deadlock_attached(stage: Stage, prof: Prof) -> None:
    app = stage.start_ready(*programs.c(stage, "cycle"))
    checks.deadlock(prof.observe(app), _members(app), *CYCLE)


@scenario("c/flock-outside", quick=True)
def flock_outside(stage: Stage, prof: Prof) -> None:
    file_lock(stage, prof, [*programs.c(stage, "flock"), "wait"], "append_entry")


@scenario("c/rwsem", quick=True)
def rwsem(stage: Stage, prof: Prof) -> None:
    """A large write holds the file's rwsem in the kernel, and a small one waits."""
    app = stage.start_ready(*programs.c(stage, "rwsem"))
    checks.cause(prof.explain(app), logged(app), "write_snapshot", "write_record")


@scenario("c/tail")
def tail(stage: Stage, prof: Prof) -> None:
    """One wait of 400 ms is among 1,400 short ones with the same stacks."""
    app = stage.start_ready(*programs.c(stage, "tail"))
    answer = prof.explain(app)
    checks.cause(answer, logged(app), "queue_lock", "flush_batch")
    checks.longest_wait(answer, _longest(app))


@scenario("c/than", quick=True)
def than(stage: Stage, prof: Prof) -> None:
    app = stage.start_ready(*programs.c(stage, "tail"))
    answer = prof.explain(app, options=["--than", "200ms"])
    checks.cause(answer, Planted(logged(app).tids, _longest(app)), "queue_lock", "flush_batch")


@scenario("c/from-to", quick=True, modes=(Mode.RECORDED,))
def from_to(stage: Stage, prof: Prof) -> None:
    """Three threads hold a lock in turn. Each cut of the recording has only one of them."""
    app = stage.start_ready(*programs.c(stage, "phases"))
    prof.explain(app)
    phases = ["load_data", "merge_data", "save_data"]
    # A cut lies in the middle of the 600 ms between two phases.
    ends = [spans_of(app, phase)[0][1] for phase in phases]
    early, late, _ = (f"{(end - prof.started_ns) // 10**6 + 300}ms" for end in ends)
    cuts = [["--to", early], ["--from", early, "--to", late], ["--from", late]]
    for phase, cut in zip(phases, cuts, strict=True):
        answer = prof.answer(*cut)
        checks.cause(answer, logged(app, phase), "data_lock", phase)
        checks.omits(answer, *(other for other in phases if other != phase))


def _members(app: Process) -> set[int]:
    [[first], [second]] = app.records("member")
    return {first, second}


def _longest(app: Process) -> float:
    return max(end - start for start, end in spans_of(app, "waited")) / 1e9
