/* Maps a file. After one byte of input "writer" writes to it, and after another "mapper" changes the
 * mapping. On a frozen file system, nobody can then take the lock on the memory map. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "frames.h"

static volatile char *page;
static sem_t may_write, may_map;

static void *writer(void *unused)
{
    prctl(PR_SET_NAME, "writer");
    sem_wait(&may_write);
    *page = 1;
    return unused;
}

static void *mapper(void *unused)
{
    prctl(PR_SET_NAME, "mapper");
    sem_wait(&may_map);
    mprotect((void *)page, 1, PROT_READ);
    return unused;
}

int main(int count, char **arguments)
{
    page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, open(arguments[1], O_RDWR), 0);
    if (page == MAP_FAILED || *page)
        return 1;
    sem_init(&may_write, 0, 0), sem_init(&may_map, 0, 0);
    pthread_t threads[2];
    pthread_create(&threads[0], 0, writer, 0);
    pthread_create(&threads[1], 0, mapper, 0);
    getchar(), sem_post(&may_write);
    getchar(), sem_post(&may_map);
    getchar();
}
