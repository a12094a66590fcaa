/* Stacks that are hard to unwind or to name. The argument chooses one. Each sleeps in `nap`, under `outer`. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "frames.h"

extern char _init[], etext[];
static volatile int size = 9;

FRAME void nap(void) { usleep(30000); size = 9; } /* the line of the wait */

/* GCC describes such a frame with DWARF expressions. */
FRAME void realigned(void)
{
    volatile char line[64] __attribute__((aligned(64))), some[size];
    some[0] = line[0] = 1;
    nap();
    some[0] = line[0];
}

FRAME void unwritten(void)
{
    char buffer[100 << 10];
    nap();
    __asm__ volatile("" : : "r"(buffer) : "memory");
}

static inline __attribute__((always_inline)) void folded_in(void) { nap(); }
FRAME void inlining(void) { folded_in(); size = 9; }

FRAME void handler(int number) { nap(); size = 9; }

FRAME void signalled(void)
{
    sigaltstack(&(stack_t){malloc(1 << 16), 0, 1 << 16}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    size = 9;
}

static void *copy_of(const void *code, size_t length)
{
    void *copy = memcpy(mmap(0, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), code, length);
    mprotect(copy, length, PROT_READ | PROT_EXEC);
    return copy;
}

/* As a program does that wants huge pages for its code. */
FRAME void moved(void)
{
    char *start = (char *)((long)_init & -getpagesize());
    size_t length = (etext - start + getpagesize() - 1) & -getpagesize();
    mremap(copy_of(start, length), length, length, MREMAP_MAYMOVE | MREMAP_FIXED, start);
    fclose(fopen("moved", "w"));
    for (;;)
        nap();
}

/* Made code that calls its argument, and is named only afterwards. */
FRAME void late(void)
{
#ifdef __x86_64__
    static const char code[8] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
#else
    static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
    void (*made)(void (*)(void)) = copy_of(code, sizeof code);
    for (int round = 0; round < 8; round++)
        made(nap);
    char path[40];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %zx made\n", (long)made, sizeof code);
    fclose(map);
    symlink(path, "map");
}

FRAME void outer(const char *name)
{
#define CASE(function) if (!strcmp(name, #function)) function();
    CASE(realigned) CASE(unwritten) CASE(inlining) CASE(signalled) CASE(moved) CASE(late)
    size = 9;
}

int main(int count, char **arguments)
{
    outer(arguments[1]);
    return 0;
}
