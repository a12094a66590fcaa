/* A holder sleeps 40 ms with the lock while a victim waits for it, ten times. Prints how long the
 * victim waited, in microseconds. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>

#include "frames.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t held, released;

FRAME void slow_backend(void) { sleep_millis(40); }

FRAME void hold_lock(void)
{
    pthread_mutex_lock(&lock);
    sem_post(&held);
    slow_backend();
    pthread_mutex_unlock(&lock);
}

FRAME void *holder(void *unused)
{
    prctl(PR_SET_NAME, "holder");
    for (int round = 0; round < 10; round++) {
        hold_lock();
        sem_wait(&released);
    }
    return unused;
}

FRAME void want_lock(void) { pthread_mutex_lock(&lock); }

FRAME long serve_request(void)
{
    long start = micros(CLOCK_MONOTONIC);
    want_lock();
    pthread_mutex_unlock(&lock);
    return micros(CLOCK_MONOTONIC) - start;
}

int main(void)
{
    pthread_t thread;
    long waited = 0;
    sem_init(&held, 0, 0);
    sem_init(&released, 0, 0);
    pthread_create(&thread, NULL, holder, NULL);
    prctl(PR_SET_NAME, "victim");
    for (int round = 0; round < 10; round++) {
        sem_wait(&held);
        waited += serve_request();
        sem_post(&released);
    }
    pthread_join(thread, NULL);
    printf("{\"type\":\"truth\",\"waited_us\":%ld}\n", waited);
}
