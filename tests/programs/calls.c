/* System calls that are hard to pair or to name. Needs no library but C's. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

static void ignore(int signal) {}

static void *leave(void *unused) { return unused; }

FRAME void probed(void) { sleep_millis(5); }

int main(void)
{
    for (int count = 0; count < 7; count++)
        syscall(SYS_fchdir, -1);
    for (int count = 0; count < 11; count++)
        syscall(SYS_getppid);
    signal(SIGUSR1, ignore);
    for (int count = 0; count < 3; count++)
        raise(SIGUSR1);
    pthread_t thread;
    pthread_create(&thread, 0, leave, 0);
    pthread_join(thread, 0);
    for (int count = 0; count < 4; count++)
        probed();

    /* 47 is getgid in the 32-bit table and recvmsg in the other. A kernel without that table
     * kills the child. */
    int status;
    if (!fork()) {
#ifdef __x86_64__
        long number = 47;
        __asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11");
        _exit(0);
#else
        /* Only a 32-bit program has that table here. */
        raise(SIGKILL);
#endif
    }
    wait(&status);
    dprintf(1, "{\"type\":\"truth\",\"calls_32_bit\":%d}\n", status == 0);
}
