// Preloaded, it makes the folder DISK full after DISK_BYTES, or read-only without that. File modes do not stop root,
// and a mount takes rights that a test may lack.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_on_disk(const char *path) {
    const char *disk = getenv("DISK");
    return disk && strncmp(path, disk, strlen(disk)) == 0;
}

static int is_read_only(const char *path) { return !getenv("DISK_BYTES") && is_on_disk(path); }

static int fail(int error) {
    errno = error;
    return -1;
}

ssize_t write(int file, const void *bytes, size_t count) {
    static size_t written;
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    const char *room = getenv("DISK_BYTES");
    if (room && readlink(link, path, sizeof path - 1) > 0 && is_on_disk(path) &&
        __atomic_add_fetch(&written, count, __ATOMIC_RELAXED) > strtoul(room, NULL, 10))
        return fail(ENOSPC);
    return syscall(SYS_write, file, bytes, count);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if ((flags & O_ACCMODE) != O_RDONLY && is_read_only(path)) return fail(EROFS);
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int mkdir(const char *path, mode_t mode) {
    if (is_read_only(path) && access(path, F_OK) != 0) return fail(EROFS);
    return syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}
