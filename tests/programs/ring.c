/* Passes a token 10 times round a ring of 10 processes, named "ring" while they do. */
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "frames.h"

enum { SIZE = 10, LAPS = 10 };

int main(void)
{
    int pipes[SIZE + 1][2];
    char token = 0;
    for (int index = 0; index <= SIZE; index++)
        if (pipe(pipes[index]))
            return 1;
    for (int index = 0; index < SIZE; index++) {
        if (fork())
            continue;
        prctl(PR_SET_NAME, "ring");
        for (int lap = 0; lap < LAPS; lap++)
            if (read(pipes[index][0], &token, 1) + write(pipes[index + 1][1], &token, 1) != 2)
                _exit(1);
        prctl(PR_SET_NAME, "done");
        _exit(0);
    }
    /* The pause lets every one block again before its next turn. */
    for (int lap = 0; lap < LAPS; lap++)
        if (sleep_millis(20), write(pipes[0][1], &token, 1) + read(pipes[SIZE][0], &token, 1) != 2)
            return 1;
    while (wait(NULL) > 0)
        ;
}
