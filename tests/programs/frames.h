/* For programs whose stacks are known. They are built with -O2, and without tail calls. */
#include <time.h>

#define FRAME __attribute__((noinline, noipa))

static inline void sleep_millis(long millis)
{
    struct timespec time = {millis / 1000, millis % 1000 * 1000000};
    nanosleep(&time, 0);
}

static inline long micros(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}
