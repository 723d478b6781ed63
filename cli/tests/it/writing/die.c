// Preloaded into a process, kills it just before its Nth change to the file system.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static void step(void) {
    static atomic_int taken;
    if (taken++ >= atoi(getenv("DIE_AT_STEP"))) {
        kill(getpid(), SIGKILL);
        for (;;) pause();
    }
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int rename(const char *from, const char *to) { return step(), REAL(rename)(from, to); }
int unlink(const char *path) { return step(), REAL(unlink)(path); }
int mkdir(const char *path, mode_t mode) { return step(), REAL(mkdir)(path, mode); }
int rmdir(const char *path) { return step(), REAL(rmdir)(path); }
int fsync(int file) { return step(), REAL(fsync)(file); }

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT ? (step(), va_arg(rest, int)) : 0600;
    va_end(rest);
    return REAL(open64)(path, flags, mode);
}
