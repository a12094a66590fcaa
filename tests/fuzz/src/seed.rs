//! Rewrites the recording on standard input as a seed: in a fuzzing build, blocks are not compressed.

use prof_core::{Engine, Graph, Plan};
use prof_plugin::testing::device;
use prof_sources::internal::{Recorder, RecordingFile};
use prof_sources::{Input, Scope};

pub(crate) fn rewrite() {
    let input = Input::open("-".as_ref()).unwrap();
    let (header, mut graph) = (input.header().clone(), Graph::with_catalog(input.catalog()));
    for line in ["task-state -g --than 0", "syscalls"] {
        let name = line.split(' ').next().unwrap();
        graph.add(name, device(prof_core::profiler(name).unwrap(), line).unwrap(), &[]);
    }
    let mut plan = Plan::default();
    plan.event_limit = Some(40);
    let mut engine = Engine::new(graph, plan.clone(), Vec::new()).unwrap();
    let replay = input.replay(&Scope::System, &engine.needs()).unwrap();
    let chunk = replay.chunks().recv().unwrap().unwrap();
    let recorder =
        Recorder::new(RecordingFile::create("-".as_ref(), false).unwrap(), None).unwrap();
    engine.start(chunk.start, header.coverage());
    engine.show_records_to(recorder.begin(&header, &plan, &engine.needs(), chunk.start).unwrap());
    engine.feed_ordered(&chunk.records, chunk.end);
    recorder.dump(engine.now()).unwrap();
}
