/* Two threads on one CPU open and close descriptors, which takes a spinlock in the kernel.
 * "urgent" preempts the other, often while that one has the lock. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <unistd.h>

static atomic_bool is_done;

static void *churn(void *unused)
{
    prctl(PR_SET_NAME, "churn");
    while (!is_done)
        close(dup(2));
    return unused;
}

int main(void)
{
    pthread_t other;
    pthread_create(&other, NULL, churn, NULL);
    prctl(PR_SET_NAME, "urgent");
    if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){10}))
        return 1;
    for (int round = 0; round < 300; round++) {
        usleep(500 + round);
        close(dup(2));
    }
    is_done = 1;
    return pthread_join(other, NULL);
}
