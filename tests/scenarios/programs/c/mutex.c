/* mutex call_backend|call_either|rebuild_index WORKERS: a thread sleeps or computes under a wanted lock. */
#include "plant.h"

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static void (*work)(void);
static int workers;

NAMED void call_backend(void) { usleep(200000); }

NAMED void call_replica(void) { usleep(200000); }

/* Only their stacks tell these sleeps apart. */
NAMED void call_either(void) {
    static int calls;
    long long start = now();
    if (calls++ % 2)
        return call_replica();
    call_backend();
    log_span("backend", start);
}

NAMED void rebuild_index(void) {
    for (long long end = now() + 200 * MS; now() < end;)
        for (volatile int i = 0; i < 100000; i++) {}
}

NAMED void refresh_cache(void) {
    pthread_mutex_lock(&cache_lock);
    long long start = now();
    work();
    log_span("held", start);
    pthread_mutex_unlock(&cache_lock);
}

NAMED void read_cache(void) {
    pthread_mutex_lock(&cache_lock);
    pthread_mutex_unlock(&cache_lock);
}

NAMED void *refresher(void *unused) {
    await_trigger();
    for (int i = 0; i < 5; i++) {
        refresh_cache();
        usleep(150000);
    }
    say("done");
    rest();
}

/* The pauses are random, so that the workers do not arrive all at once. */
NAMED void *serve(void *unused) {
    for (unsigned seed = gettid();;) {
        usleep(2000 + rand_r(&seed) % (workers * 150));
        read_cache();
    }
    return NULL;
}

int main(int argc, char **argv) {
    begin();
    work = strcmp(argv[1], "call_backend") == 0  ? call_backend
           : strcmp(argv[1], "call_either") == 0 ? call_either
                                                 : rebuild_index;
    workers = atoi(argv[2]);
    for (int i = 0; i < workers; i++) {
        char name[24];
        snprintf(name, sizeof name, "worker-%d", i);
        spawn(name, serve, NULL);
    }
    spawn("refresher", refresher, NULL);
    say("ready");
    rest();
}
