/* Calls `probed` as told on its input, with a letter and a count, and answers each line. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

FRAME void probed(void)
{
    syscall(SYS_getppid);
    char *page = mmap(0, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 1;
    munmap(page, 1);
}

static void *call(void *times)
{
    for (long count = 0; count < (long)times; count++)
        probed();
    return 0;
}

static void *obey(void *unused)
{
    unsigned char unprobed = *(volatile unsigned char *)probed;
    char order;
    long count;
    pthread_t thread;
    dprintf(1, "ready\n");
    while (scanf(" %c %ld", &order, &count) == 2) {
        if (order == 'c')
            call((void *)count);
        /* In as many new threads. */
        while (order == 't' && count-- && !pthread_create(&thread, 0, call, (void *)1))
            pthread_join(thread, 0);
        /* In a child, once a tracer has had time to hear of it. */
        if (order == 'f' && !fork()) {
            sleep_millis(700);
            call((void *)count);
            _exit(0);
        }
        wait(0);
        dprintf(1, *(volatile unsigned char *)probed == unprobed ? "untouched\n" : "patched\n");
    }
    exit(0);
}

/* With an argument, the main thread leaves the work to another. */
int main(int count, char **arguments)
{
    pthread_t thread;
    if (count == 1)
        obey(0);
    pthread_create(&thread, 0, obey, 0);
    pthread_exit(0);
}
