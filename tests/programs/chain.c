/* main calls g, which calls f, which sleeps 20 ms. The first argument chooses another way there. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "frames.h"

FRAME void f(void) { sleep_millis(20); }

FRAME void g(void) { f(); }

/* What a C++ compiler would call shop::Cart::pay(). */
FRAME void pay(void) __asm__("_ZN4shop4Cart3payEv");
void pay(void) { g(); }

FRAME int deep(int levels)
{
    volatile char frame[2048];
    memset((char *)frame, levels, sizeof frame);
    if (levels)
        deep(levels - 1);
    else
        g();
    return frame[0];
}

FRAME void through_new_code(void)
{
#ifdef __x86_64__
    /* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
    /* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
    static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %zx JS:render app.js:7\n", (unsigned long)page, sizeof code);
    fclose(map);
    ((void (*)(void (*)(void)))page)(g);
}

FRAME void handler(int signal) { g(); }

FRAME void through_signal(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
}

FRAME void through_vfork(void)
{
    if (!vfork()) {
        g();
        _exit(0);
    }
}

int main(int count, char **arguments)
{
    const char *way = count > 1 ? arguments[1] : "";
    if (!strcmp(way, "deep"))
        deep(100);
    else if (!strcmp(way, "mangled"))
        pay();
    else if (!strcmp(way, "signal"))
        through_signal();
    else if (!strcmp(way, "vfork"))
        through_vfork();
    else if (!strcmp(way, "jit"))
        through_new_code();
    else if (!strcmp(way, "dlopen"))
        ((void (*)(void))dlsym(dlopen(arguments[2], RTLD_NOW), "in_library"))();
    else
        g();
    return 0;
}
