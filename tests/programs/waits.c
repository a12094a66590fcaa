/* Each thread is named after what it waits for, which it does for about 200 ms. The first argument
 * is a file to write. With a second, they first say "ready" and wait for a line, already blocked. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "frames.h"

static int pipe_ends[2], socket_ends[2];
static sem_t semaphore;
static const char *path;
static char byte;

static void by_futex(void) { sem_wait(&semaphore); }
static void by_pipe(void) { (void)!read(pipe_ends[0], &byte, 1); }
static void by_net(void) { (void)!read(socket_ends[0], &byte, 1); }
static void by_poll(void) { poll(NULL, 0, 200); }
static void by_timer(void) { sleep_millis(200); }

static void by_other(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigtimedwait(&set, NULL, &(struct timespec){0, 200000000});
}

static void by_child(void)
{
    int status;
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_NAME, "stopped");
        raise(SIGSTOP);
        _exit(0);
    }
    waitpid(child, &status, WUNTRACED);
    if (!fork()) {
        prctl(PR_SET_NAME, "helper");
        sleep_millis(200);
        _exit(kill(child, SIGCONT));
    }
    waitpid(child, &status, 0);
}

/* Then it drops the pages, and faults them back in. An emulated disk answers most before any wait begins. */
static void by_disk(void)
{
    static char block[1 << 20] = {1};
    int file = open(path, O_RDWR | O_CREAT, 0600);
    for (int round = 0; round < 8; round++)
        if (write(file, block, sizeof block) < 0 || fsync(file))
            exit(1);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    volatile char *pages = mmap(NULL, 8 * sizeof block, PROT_READ, MAP_SHARED, file, 0);
    madvise((void *)pages, 8 * sizeof block, MADV_RANDOM);
    for (size_t at = 0; at < 8 * sizeof block; at += 1 << 13)
        byte = pages[at];
}

static struct waiter {
    const char *name;
    void (*wait)(void);
    pthread_t thread;
} waiters[] = {{"futex", by_futex}, {"pipe", by_pipe},   {"net", by_net},     {"poll", by_poll},
               {"timer", by_timer}, {"other", by_other}, {"child", by_child}, {"disk", by_disk}};

static void *run(void *waiter)
{
    prctl(PR_SET_NAME, ((struct waiter *)waiter)->name);
    ((struct waiter *)waiter)->wait();
    return NULL;
}

int main(int count, char **arguments)
{
    path = arguments[1];
    sem_init(&semaphore, 0, 0);
    if (pipe(pipe_ends) || socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends))
        return 1;
    int started = count > 2 ? 3 : 8;
    for (int index = 0; index < started; index++)
        pthread_create(&waiters[index].thread, NULL, run, &waiters[index]);
    sleep_millis(200);
    if (count > 2 && puts("ready") && !fflush(stdout))
        getchar();
    sem_post(&semaphore);
    if (write(pipe_ends[1], "", 1) + write(socket_ends[1], "", 1) != 2)
        return 1;
    for (int index = 0; index < started; index++)
        pthread_join(waiters[index].thread, NULL);
}
