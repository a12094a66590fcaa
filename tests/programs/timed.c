/* Functions whose times are known. The argument chooses which are called. It is C and C++ alike. */
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "frames.h"

#ifdef __cplusplus
namespace shop {
#endif

static jmp_buf way_out;
static volatile int sink;

static void spin(long length)
{
    for (long end = micros(CLOCK_THREAD_CPUTIME_ID) + length; micros(CLOCK_THREAD_CPUTIME_ID) < end;)
        ;
}

FRAME void t_sleeps(void) { sleep_millis(2), sink++; }
FRAME void t_spins(void) { spin(1000), t_sleeps(), sink++; }

FRAME void t_recurses(int depth)
{
    spin(1000);
    if (depth)
        t_recurses(depth - 1);
    sink++;
}

FRAME void t_jumps(void) { spin(1000), t_spins(); }

FRAME void t_leaps(void)
{
    spin(1000);
#ifdef __cplusplus
    throw 1;
#else
    longjmp(way_out, 1);
#endif
}

FRAME void t_is_left(void) { t_leaps(), sink++; }

FRAME void t_catches(void)
{
#ifdef __cplusplus
    try {
        t_is_left();
    } catch (int) {
    }
#else
    if (!setjmp(way_out))
        t_is_left();
#endif
    spin(1000), sink++;
}

FRAME void *t_exits(void *unused)
{
    spin(1000);
    pthread_exit(unused);
}

FRAME int t_forks(void)
{
    int child = fork();
    spin(1000);
    return sink++, child;
}

static void call(const char *choice)
{
    pthread_t thread;
    if (!strcmp(choice, "spins") || !strcmp(choice, "forever"))
        t_spins();
    else if (!strcmp(choice, "recurses"))
        t_recurses(2);
    else if (!strcmp(choice, "jumps"))
        t_jumps();
    else if (!strcmp(choice, "catches"))
        t_catches();
    else if (!strcmp(choice, "exits"))
        pthread_create(&thread, NULL, t_exits, NULL), pthread_join(thread, NULL);
    else if (t_forks())
        wait(NULL);
    else
        _exit(0);
}

#ifdef __cplusplus
}
using shop::call;
#endif

int main(int count, char **arguments)
{
    for (int round = 0; count > 1 && (round < 50 || !strcmp(arguments[1], "forever")); round++)
        call(arguments[1]);
}
