/* On one CPU, a real-time thread waits for a lock whose holder a lesser real-time thread keeps from running.
 * With an argument, the lock lends the waiter's priority to its holder. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>

#include "frames.h"

static pthread_mutex_t lock;
static sem_t held, wanted;

static void become(const char *name, int priority)
{
    prctl(PR_SET_NAME, name);
    sched_setscheduler(0, priority ? SCHED_FIFO : SCHED_OTHER, &(struct sched_param){priority});
}

FRAME void compute(long millis)
{
    long end = micros(CLOCK_THREAD_CPUTIME_ID) + 1000 * millis;
    while (micros(CLOCK_THREAD_CPUTIME_ID) < end)
        ;
}

FRAME void *low(void *unused)
{
    become("low", 1);
    pthread_mutex_lock(&lock);
    sem_post(&held);
    compute(5);
    pthread_mutex_unlock(&lock);
    sleep_millis(300);
    return unused;
}

FRAME void *middle(void *unused)
{
    become("middle", 2);
    sem_wait(&wanted);
    compute(200);
    return unused;
}

int main(int count, char **arguments)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, count > 1 ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
    pthread_mutex_init(&lock, &attributes);
    sem_init(&held, 0, 0), sem_init(&wanted, 0, 0);
    become("high", 3);
    pthread_t threads[2];
    pthread_create(&threads[0], 0, middle, 0);
    pthread_create(&threads[1], 0, low, 0);
    sem_wait(&held);
    sem_post(&wanted);
    pthread_mutex_lock(&lock);
    pthread_join(threads[0], 0), pthread_join(threads[1], 0);
}
