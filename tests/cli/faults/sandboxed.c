// Preloaded, it makes /proc look as under gVisor: there is no zoneinfo, and a process's status has no `RssAnon`.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pread64(int file, void *bytes, size_t count, off_t offset) {
    ssize_t length = syscall(SYS_pread64, file, bytes, count, offset);
    char *field = length > 0 ? memmem(bytes, (size_t)length, "\nRssAnon:", 9) : NULL;
    if (field) field[1] = 'X';
    field = field ? memmem(bytes, (size_t)length, "\nRssShmem:", 10) : NULL;
    if (field) field[1] = 'X';
    return length;
}

ssize_t pread(int file, void *bytes, size_t count, off_t offset) { return pread64(file, bytes, count, offset); }

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (strcmp(path, "/proc/zoneinfo") != 0) return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    errno = ENOENT;
    return -1;
}
