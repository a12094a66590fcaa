/* Twenty times: 30 ms of CPU time in heavy, 10 ms in light, 10 ms in the kernel, and a 25 ms sleep. */
#include <fcntl.h>
#include <unistd.h>

#include "frames.h"

#define FOR_MILLIS(millis)                                                                         \
    for (long end = micros(CLOCK_THREAD_CPUTIME_ID) + (millis)*1000;                               \
         micros(CLOCK_THREAD_CPUTIME_ID) < end;)

#define COMPUTE() for (volatile int step = 0; step < 50000; step++)

FRAME void heavy(void) { FOR_MILLIS(30) COMPUTE(); }

FRAME void light(void) { FOR_MILLIS(10) COMPUTE(); }

FRAME void in_kernel(int random)
{
    static char bytes[1 << 16];
    FOR_MILLIS(10) if (read(random, bytes, sizeof bytes) < 0) _exit(1);
}

FRAME void rest(void) { sleep_millis(25); }

int main(void)
{
    int random = open("/dev/urandom", O_RDONLY);
    for (int round = 0; round < 20; round++) {
        heavy();
        light();
        in_kernel(random);
        rest();
    }
}
