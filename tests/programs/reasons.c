/* Each kind of wait in a process of its own, named after its row of the table. The argument is a
 * folder on a disk. It prints each row's name, process and right reason, and then "ready" once all
 * are waiting. They wait until its input ends. With a second argument, the waits first wait for a line. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/userfaultfd.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

#define MUST(call)                                                                                 \
    ({                                                                                             \
        long result_ = (long)(call);                                                               \
        if (result_ == -1)                                                                         \
            perror(#call), _exit(1);                                                               \
        result_;                                                                                   \
    })
#define IGNORED(call) ((void)!(call))

enum { BLOCK = 1 << 16 };
static const struct timespec LONG = {1000, 0};
static char block[BLOCK] __attribute__((aligned(4096))) = {1};
static const char *row_name;
static int ends[2];

/* Only the waits of a thread with the row's name are judged, so its preparations come before this. */
static void begin(void) { prctl(PR_SET_NAME, row_name); }

/* A process that runs `work`, if any, and then stays. */
static pid_t helper(void (*work)(void))
{
    pid_t child = MUST(fork());
    if (child)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (work)
        work();
    for (;;)
        pause();
}

static void await_state(pid_t tid, char state)
{
    for (char path[64], found = 0; found != state; sleep_millis(1)) {
        sprintf(path, "/proc/%d/stat", tid);
        FILE *stat = fopen(path, "r");
        if (!stat || fscanf(stat, "%*d (%*[^)]) %c", &found) != 1)
            _exit(1);
        fclose(stat);
    }
}

static int fill(int descriptor)
{
    fcntl(descriptor, F_SETFL, O_NONBLOCK);
    /* A TCP peer takes more for a while. */
    for (int round = 0; round < 5; round++, sleep_millis(20))
        while (write(descriptor, block, BLOCK) > 0 || write(descriptor, block, 1) > 0)
            ;
    fcntl(descriptor, F_SETFL, 0);
    return descriptor;
}

static int empty_pipe(void) { return MUST(pipe(ends)), ends[0]; }
static int roomy_pipe(void) { return MUST(pipe(ends)), ends[1]; }
static int full_pipe(void) { return fill(roomy_pipe()); }
static int pipe_with_data(void) { return MUST(write(roomy_pipe(), block, BLOCK)), ends[0]; }
static int unix_socket(int type) { return MUST(socketpair(AF_UNIX, type, 0, ends)), ends[0]; }

static struct sockaddr_in address;
static int bound_socket(int type)
{
    int bound = MUST(socket(AF_INET, type, 0));
    address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    MUST(bind(bound, (void *)&address, sizeof address));
    MUST(getsockname(bound, (void *)&address, &(socklen_t){sizeof address}));
    listen(bound, 0);
    return bound;
}

/* Its peer is in ends[1]. */
static int tcp_socket(void)
{
    int listener = bound_socket(SOCK_STREAM), own = MUST(socket(AF_INET, SOCK_STREAM, 0));
    MUST(setsockopt(own, SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)));
    MUST(connect(own, (void *)&address, sizeof address));
    ends[1] = MUST(accept(listener, NULL, NULL));
    return own;
}

static int tcp_with_data(void)
{
    int own = tcp_socket();
    return MUST(write(ends[1], block, 100)), own;
}

static int new_file(int flags)
{
    int file = MUST(open(row_name, O_RDWR | O_CREAT | flags, 0600));
    return MUST(pwrite(file, block, BLOCK, 0)), file;
}

static int epoll_set(void) { return MUST(epoll_create1(0)); }

static int timer_file(void)
{
    int timer = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    return MUST(timerfd_settime(timer, 0, &(struct itimerspec){.it_value = LONG}, NULL)), timer;
}

static int terminal(void) { return MUST(posix_openpt(O_RDWR | O_NOCTTY)); }

static long aio_context(void)
{
    aio_context_t context = 0;
    return MUST(syscall(SYS_io_setup, 1, &context)), context;
}

static struct io_uring_params ring;
static int uring(void) { return MUST(syscall(SYS_io_uring_setup, 1, &ring)); }

static struct flock whole = {.l_type = F_WRLCK};
static int file_locked_by(int command)
{
    int holder = new_file(0);
    MUST(command ? fcntl(holder, command, &whole) : flock(holder, LOCK_EX));
    return new_file(0);
}

/* The holder never gives the lease up. */
static int leased_file(void)
{
    signal(SIGIO, SIG_IGN);
    return MUST(fcntl(new_file(0), F_SETLEASE, F_WRLCK));
}

static int semaphore_set(void) { return MUST(unshare(CLONE_NEWIPC)), MUST(semget(IPC_PRIVATE, 1, 0600)); }
static int message_queue(void) { return MUST(unshare(CLONE_NEWIPC)), MUST(mq_open("/q", O_RDWR | O_CREAT, 0600, NULL)); }

/* A page whose fault nobody answers. */
static long stuck_page(void)
{
    int faults = MUST(syscall(SYS_userfaultfd, 0));
    long page = MUST(mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    MUST(ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}));
    MUST(ioctl(faults, UFFDIO_REGISTER, &(struct uffdio_register){{page, getpagesize()}, UFFDIO_REGISTER_MODE_MISSING}));
    return page;
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static int word;

static long idle_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, (void *(*)(void *))(void (*)(void))pause, NULL);
    return thread;
}

/* The wait goes on in restart_syscall. Another thread gives the name once it has. */
static void stop_and_continue_parent(void)
{
    pid_t parent = getppid();
    await_state(parent, 'S');
    kill(parent, SIGSTOP);
    await_state(parent, 'T');
    kill(parent, SIGCONT);
}

static void *name_when_restarted(void *unused)
{
    char path[64];
    sprintf(path, "/proc/self/task/%d/syscall", getpid());
    for (int call = 0; call != SYS_restart_syscall; sleep_millis(1)) {
        FILE *file = fopen(path, "r");
        IGNORED(fscanf(file, "%d", &call));
        fclose(file);
    }
    sprintf(path, "/proc/self/task/%d/comm", getpid());
    MUST(write(MUST(open(path, O_WRONLY)), row_name, strlen(row_name)));
    return unused;
}

static void restart_soon(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, name_when_restarted, NULL);
    helper(stop_and_continue_parent);
}

static void fsync_in_a_worker(void)
{
    int file = new_file(0), own = uring();
    char *queue = (char *)MUST(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, own, IORING_OFF_SQ_RING));
    struct io_uring_sqe *entry = (void *)MUST(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, own, IORING_OFF_SQES));
    for (int round = 0; round < 20; round++) {
        MUST(pwrite(file, block, BLOCK, round * BLOCK));
        *entry = (struct io_uring_sqe){.opcode = IORING_OP_FSYNC, .fd = file};
        __atomic_fetch_add((unsigned *)(queue + ring.sq_off.tail), 1, __ATOMIC_SEQ_CST);
        MUST(syscall(SYS_io_uring_enter, own, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0));
        __atomic_fetch_add((unsigned *)(queue + ring.cq_off.head), 1, __ATOMIC_SEQ_CST);
    }
}

/* A fast disk may answer one read before the reader has blocked, so there are many. */
enum { PAGE = 4096, COLD_BYTES = 256 * PAGE };
#define EACH_COLD_PAGE for (loff_t at = 0; at < COLD_BYTES; at += PAGE)

/* A file with none of its pages in memory, which is not read ahead. */
static int cold_file(void)
{
    int file = new_file(0);
    EACH_COLD_PAGE MUST(pwrite(file, block, PAGE, at));
    MUST(fsync(file));
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);
    return file;
}

/* Each splice takes a slot, which counts as one of the kernel's pages. */
static int large_pipe(void) { return MUST(fcntl(roomy_pipe(), F_SETPIPE_SZ, COLD_BYTES / PAGE * getpagesize())), ends[1]; }

static long cold_pages(void)
{
    void *pages = (void *)MUST(mmap(NULL, COLD_BYTES, PROT_READ, MAP_SHARED, cold_file(), 0));
    return MUST(madvise(pages, COLD_BYTES, MADV_RANDOM)), (long)pages;
}

/* Before Linux 6.5, a full Unix socket takes pages for as long as they fit its last buffer. */
static void splice_until_full(int pipe_ends[2], int socket)
{
    for (;;)
        MUST(write(pipe_ends[1], block, BLOCK)), MUST(splice(pipe_ends[0], NULL, socket, NULL, BLOCK, 0));
}

/* Holds the memory map's lock for writing, for milliseconds at a time. */
static void *churn_the_map(void *unused)
{
    enum { SIZE = 64 << 20 };
    char *pages = (char *)MUST(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    madvise(pages, SIZE, MADV_NOHUGEPAGE);
    madvise(pages, SIZE, MADV_DONTFORK);
    memset(pages, 1, SIZE);
    /* It is often preempted while it has the lock, so that a waiter cannot just spin. */
    IGNORED(nice(10));
    for (int round = 0; !__atomic_load_n(&word, __ATOMIC_SEQ_CST); round++)
        mprotect(pages, SIZE, round % 2 ? PROT_READ : PROT_NONE);
    return unused;
}

static long blocks(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage), usage.ru_nvcsw;
}

/* Repeats `step` until it has blocked a few times. */
static void against_the_map(void (*step)(void))
{
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    signal(SIGCHLD, SIG_IGN);
    pthread_t thread;
    pthread_create(&thread, NULL, churn_the_map, NULL);
    for (int blocked = 0; blocked < 3;) {
        /* After a fork each page faults once, which may take the lock too. Let that happen first. */
        sleep_millis(1);
        blocks();
        sleep_millis(5);
        long before = blocks();
        begin();
        step();
        prctl(PR_SET_NAME, "helper");
        blocked += blocks() > before;
    }
    __atomic_store_n(&word, 1, __ATOMIC_SEQ_CST);
}

static void fork_once(void)
{
    if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))
        syscall(SYS_exit_group, 0);
}

static void map_once(void) { mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

/* A row's waits are over once this returns. Most never do. */
#define WAIT(name, prepare, wait)                                                                  \
    static void in_##name(void)                                                                    \
    {                                                                                              \
        __attribute__((unused)) long it = (long)(prepare);                                          \
        begin();                                                                                   \
        wait;                                                                                      \
    }
#define UNNAMED(name, prepare, wait)                                                               \
    static void in_##name(void) { prepare, wait; }
#define AGAIN(work) for (int round = 0; round < 5; round++) MUST(work)

/* Elsewhere the C library calls ppoll, which is restarted as itself. */
#ifdef SYS_poll
#define IF_HAS_POLL(row) row
#else
#define IF_HAS_POLL(row)
#endif

static int second;
#define ROWS(ROW)                                                                                  \
    ROW(WAIT, futex, futex, 0, syscall(SYS_futex, &word, FUTEX_WAIT, 0, NULL))                     \
    ROW(WAIT, futex, timed_futex, 0, syscall(SYS_futex, &word, FUTEX_WAIT, 0, &LONG))              \
    ROW(WAIT, futex, pi_futex, word = helper(NULL), syscall(SYS_futex, &word, FUTEX_LOCK_PI, 0, NULL)) \
    ROW(WAIT, futex, mutex, pthread_mutex_lock(&mutex), pthread_mutex_lock(&mutex))                \
    ROW(WAIT, futex, condition, pthread_mutex_lock(&mutex), pthread_cond_wait(&condition, &mutex)) \
    ROW(WAIT, futex, rwlock, pthread_rwlock_rdlock(&rwlock), pthread_rwlock_wrlock(&rwlock))       \
    ROW(WAIT, futex, join, idle_thread(), pthread_join(it, NULL))                                  \
    ROW(UNNAMED, futex, resumed_futex, restart_soon(), syscall(SYS_futex, &word, FUTEX_WAIT, 0, &LONG)) \
    ROW(WAIT, timer, nanosleep, 0, syscall(SYS_nanosleep, &LONG, NULL))                            \
    ROW(WAIT, timer, clock_sleep, 0, clock_nanosleep(CLOCK_MONOTONIC, 0, &LONG, NULL))             \
    ROW(WAIT, timer, timerfd, timer_file(), IGNORED(read(it, block, 8)))                           \
    ROW(UNNAMED, timer, resumed_sleep, restart_soon(), nanosleep(&LONG, NULL))                     \
    ROW(WAIT, poll, poll, empty_pipe(), poll(&(struct pollfd){it, POLLIN, 0}, 1, -1))              \
    ROW(WAIT, poll, ppoll, 0, ppoll(NULL, 0, &LONG, NULL))                                         \
    ROW(WAIT, poll, select, 0, select(0, NULL, NULL, NULL, NULL))                                  \
    ROW(WAIT, poll, epoll, epoll_set(), epoll_wait(it, (void *)block, 1, -1))                      \
    ROW(WAIT, poll, io_uring, uring(), syscall(SYS_io_uring_enter, it, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0)) \
    ROW(WAIT, poll, idle_aio, aio_context(), syscall(SYS_io_getevents, it, 1, 1, block, NULL))     \
    IF_HAS_POLL(ROW(UNNAMED, poll, resumed_poll, restart_soon(), poll(NULL, 0, 1000000)))          \
    ROW(WAIT, pipe, read_pipe, empty_pipe(), IGNORED(read(it, block, 1)))                          \
    ROW(WAIT, pipe, write_pipe, full_pipe(), IGNORED(write(it, block, BLOCK)))                     \
    ROW(WAIT, pipe, open_fifo, MUST(mkfifo(row_name, 0600)), open(row_name, O_RDONLY))             \
    ROW(WAIT, pipe, vmsplice, full_pipe(), vmsplice(it, &(struct iovec){block, BLOCK}, 1, 0))      \
    ROW(WAIT, pipe, tee, (second = empty_pipe(), roomy_pipe()), tee(second, it, 1, 0))             \
    ROW(WAIT, pipe, file_to_pipe, (second = new_file(0), full_pipe()), splice(second, NULL, it, NULL, BLOCK, 0)) \
    ROW(WAIT, pipe, send_to_pipe, (second = new_file(0), full_pipe()), sendfile(it, second, NULL, BLOCK)) \
    ROW(WAIT, pipe, tcp_to_full, (second = tcp_with_data(), full_pipe()), splice(second, NULL, it, NULL, BLOCK, 0)) \
    ROW(WAIT, pipe, empty_to_tcp, (second = empty_pipe(), tcp_socket()), splice(second, NULL, it, NULL, BLOCK, 0)) \
    ROW(WAIT, net, pipe_to_full, (second = fill(unix_socket(SOCK_STREAM)), empty_pipe()), splice_until_full(ends, second)) \
    ROW(WAIT, net, pipe_to_tcp, (second = pipe_with_data(), fill(tcp_socket())), splice(second, NULL, it, NULL, BLOCK, 0)) \
    ROW(WAIT, net, tcp_to_pipe, (second = tcp_socket(), roomy_pipe()), splice(second, NULL, it, NULL, BLOCK, 0)) \
    ROW(WAIT, net, send_to_tcp, (second = new_file(0), fill(tcp_socket())), sendfile(it, second, NULL, BLOCK)) \
    ROW(WAIT, net, read_unix, unix_socket(SOCK_STREAM), IGNORED(read(it, block, 1)))               \
    ROW(WAIT, net, write_unix, fill(unix_socket(SOCK_STREAM)), IGNORED(write(it, block, BLOCK)))   \
    ROW(WAIT, net, send_datagram, fill(unix_socket(SOCK_DGRAM)), send(it, block, BLOCK, 0))        \
    ROW(WAIT, net, recv_tcp, tcp_socket(), recv(it, block, 1, 0))                                  \
    ROW(WAIT, net, write_tcp, fill(tcp_socket()), IGNORED(write(it, block, BLOCK)))                \
    ROW(WAIT, net, recv_udp, bound_socket(SOCK_DGRAM), recv(it, block, 1, 0))                      \
    ROW(WAIT, net, accept, bound_socket(SOCK_STREAM), accept(it, NULL, NULL))                      \
    ROW(WAIT, net, connect, bound_socket(SOCK_STREAM), for (;;) connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address)) \
    ROW(WAIT, lock, flock, file_locked_by(0), flock(it, LOCK_EX))                                  \
    ROW(WAIT, lock, posix_lock, file_locked_by(F_OFD_SETLK), fcntl(it, F_SETLKW, &whole))          \
    ROW(WAIT, lock, ofd_lock, file_locked_by(F_OFD_SETLK), fcntl(it, F_OFD_SETLKW, &whole))        \
    ROW(WAIT, lock, lease, leased_file(), open(row_name, O_RDONLY))                                \
    ROW(WAIT, lock, semop, semaphore_set(), semop(it, &(struct sembuf){0, -1, 0}, 1))              \
    ROW(UNNAMED, lock, stalled_fork, (void)0, against_the_map(fork_once))                          \
    ROW(UNNAMED, lock, stalled_mmap, (void)0, against_the_map(map_once))                           \
    ROW(WAIT, child, waitpid, helper(NULL), waitpid(it, NULL, 0))                                  \
    ROW(WAIT, child, waitid, helper(NULL), waitid(P_PID, it, (void *)block, WEXITED))              \
    ROW(WAIT, child, vfork, 0, if (!vfork()) { prctl(PR_SET_NAME, "helper"); prctl(PR_SET_PDEATHSIG, SIGKILL); pause(); _exit(0); }) \
    ROW(WAIT, stopped, stopped, 0, raise(SIGSTOP))                                                 \
    ROW(WAIT, fault, user_fault, stuck_page(), block[0] = *(volatile char *)it)                    \
    ROW(WAIT, fault, major_fault, cold_pages(), EACH_COLD_PAGE block[0] = *(volatile char *)(it + at)) \
    ROW(WAIT, disk, fsync, new_file(0), AGAIN((pwrite(it, block, BLOCK, round * BLOCK) < 0) - fsync(it))) \
    ROW(WAIT, disk, sync_write, new_file(O_DSYNC), AGAIN(write(it, block, BLOCK)))                 \
    ROW(WAIT, disk, direct_read, new_file(O_DIRECT), EACH_COLD_PAGE MUST(pread(it, block, BLOCK, 0))) \
    ROW(WAIT, disk, cold_read, cold_file(), EACH_COLD_PAGE MUST(read(it, block, PAGE)))            \
    ROW(WAIT, disk, cold_splice, (second = cold_file(), large_pipe()), EACH_COLD_PAGE MUST(splice(second, &(loff_t){at}, it, NULL, 1, 0))) \
    ROW(UNNAMED, disk, uring_worker, (void)0, fsync_in_a_worker())                                 \
    ROW(WAIT, other, sigsuspend, 0, sigsuspend(&(sigset_t){}))                                     \
    ROW(WAIT, other, sigwait, 0, sigtimedwait(&(sigset_t){}, NULL, &LONG))                         \
    ROW(WAIT, other, eventfd, MUST(eventfd(0, 0)), IGNORED(read(it, block, 8)))                    \
    ROW(WAIT, other, inotify, MUST(inotify_init()), IGNORED(read(it, block, BLOCK)))               \
    ROW(WAIT, other, terminal, terminal(), IGNORED(read(it, block, 1)))                            \
    ROW(WAIT, other, message_queue, message_queue(), mq_receive(it, block, BLOCK, NULL))

#define DEFINE(form, reason, name, prepare, ...) form(name, prepare, ({ __VA_ARGS__; }))
ROWS(DEFINE)

#define LIST(form, reason, name, ...) {#name, #reason, in_##name},
static struct row {
    const char *name, *reason;
    void (*wait)(void);
    pid_t pid;
} rows[] = {ROWS(LIST)};

/* Whether the row's main thread has begun its wait, or is done with its waits. */
static int is_settled(struct row *row)
{
    char path[64], name[16], state;
    sprintf(path, "/proc/%d/stat", row->pid);
    FILE *stat = fopen(path, "r");
    if (!stat || fscanf(stat, "%*d (%15[^)]) %c", name, &state) != 2 || state == 'Z')
        fprintf(stderr, "%s failed\n", row->name), kill(0, SIGKILL);
    fclose(stat);
    int is_brief = !strcmp(row->reason, "disk") || !strncmp(name, "stalled", 7) || !strcmp(name, "major_fault");
    return !strcmp(name, "done") || (!is_brief && !strcmp(name, row->name) && state != 'R');
}

int main(int count, char **arguments)
{
    struct row *end = rows + sizeof rows / sizeof *rows;
    MUST(chdir(arguments[1]));
    setpgid(0, 0);
    prctl(PR_SET_NAME, "helper");
    if (count > 2)
        getchar();
    for (struct row *row = rows; row < end; row++) {
        row_name = row->name;
        if (!(row->pid = MUST(fork()))) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            row->wait();
            prctl(PR_SET_NAME, "done");
            for (;;)
                pause();
        }
        while (!is_settled(row))
            sleep_millis(1);
        printf("{\"name\":\"%s\",\"pid\":%d,\"reason\":\"%s\"}\n", row->name, row->pid, row->reason);
    }
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        ;
    kill(0, SIGKILL);
}
