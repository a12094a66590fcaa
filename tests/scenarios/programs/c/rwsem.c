/* rwsem: large writes hold the inode's rwsem, and small writes wait for it.
 *
 * A waiter spins, and does not sleep, while the owner runs on another CPU. So both threads share
 * one CPU, and the owner gives way to the waiter.
 *
 * The file is in memory. On a disk, anyone's sync would make the owner wait, which is a second cause. */
#include "plant.h"

#include <sched.h>
#include <sys/mman.h>

#define SNAPSHOT_BYTES (256 << 20)

static char *snapshot;
static int file;

NAMED void write_snapshot(void) {
    check(pwrite(file, snapshot, SNAPSHOT_BYTES, 0) == SNAPSHOT_BYTES, "pwrite");
}

NAMED void write_record(void) { check(pwrite(file, "record", 6, 0) == 6, "pwrite"); }

NAMED void *snapshotter(void *unused) {
    check(nice(4) != -1, "nice");
    await_trigger();
    for (long long end = now() + 1500 * MS; now() < end;) {
        long long start = now();
        write_snapshot();
        log_span("held", start);
        usleep(30000);
    }
    say("done");
    rest();
}

NAMED void *recorder(void *unused) {
    for (;;) {
        long long start = now();
        write_record();
        if (now() - start > MS)
            log_span("waited", start);
        usleep(1000);
    }
    return NULL;
}

int main(void) {
    begin();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    check(sched_setaffinity(0, sizeof one, &one) == 0, "sched_setaffinity");
    file = memfd_create("store.db", 0);
    snapshot = calloc(1, SNAPSHOT_BYTES);
    check(file >= 0 && snapshot, "store.db");
    write_snapshot();
    spawn("recorder", recorder, NULL);
    spawn("snapshotter", snapshotter, NULL);
    say("ready");
    rest();
}
