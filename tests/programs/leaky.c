/* Allocates and frees on four threads, and leaks known amounts from four functions. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static void *volatile seen;

KEPT void leak_small(void) { seen = malloc(123); }
KEPT void leak_zeroed(void) { seen = calloc(7, 1000); }

KEPT void leak_grown(void)
{
    void *volatile block = malloc(16);
    block = realloc(block, 5000);
    seen = realloc(block, 300000);
}

KEPT void leak_aligned(void)
{
    void *block;
    seen = aligned_alloc(256, 768);
    if (!posix_memalign(&block, 256, 55))
        free(block);
}

KEPT void *churn(void *unused)
{
    for (int round = 0; round < 100; round++) {
        void *volatile blocks[4];
        for (int i = 0; i < 4; i++)
            blocks[i] = malloc(123 + i);
        leak_small();
        for (int i = 0; i < 4; i++)
            free(blocks[i]);
        usleep(1000);
    }
    return unused;
}

/* For probes to read. */
KEPT int greet(const char *name, int times)
{
    seen = (void *)name;
    return times * -2;
}

int main(void)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], 0, churn, 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], 0);
    leak_zeroed(), leak_grown(), leak_aligned();
    int (*volatile call)(const char *, int) = greet;
    /* A probe cannot read a page that the program has yet to touch. */
    char first[] = "Ada", second[] = "it's \"x\"";
    return call(first, 3) + call(second, -4) != 2;
}
