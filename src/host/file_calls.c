#include "host/file_calls.h"

/* clang-format off */
#define PLAIN(call, ...) { call, FALSE, .path = 0, .use = __VA_ARGS__ }
#define AT(call, ...) { call, TRUE, .path = 1, .use = __VA_ARGS__ }
/* clang-format on */

/* openat2() is left out, because init calls it while the supervisor cannot answer. */
const AjFileCall aj_file_calls[] = {
    PLAIN("open", AJ_USE_OPEN),
    AT("openat", AJ_USE_OPEN),
    PLAIN("creat", AJ_USE_CREATE),
    PLAIN("stat", AJ_USE_STAT),
    PLAIN("lstat", AJ_USE_STAT),
    AT("newfstatat", AJ_USE_STAT, .empty_flag = 3),
    AT("statx", AJ_USE_STAT, .empty_flag = 2),
    PLAIN("access", AJ_USE_STAT),
    AT("faccessat", AJ_USE_STAT),
    AT("faccessat2", AJ_USE_STAT),
    PLAIN("readlink", AJ_USE_STAT),
    AT("readlinkat", AJ_USE_STAT),
    PLAIN("chdir", AJ_USE_READ),
    PLAIN("execve", AJ_USE_RUN),
    AT("execveat", AJ_USE_RUN),
    PLAIN("truncate", AJ_USE_WRITE),
    PLAIN("chmod", AJ_USE_WRITE),
    AT("fchmodat", AJ_USE_WRITE),
    PLAIN("chown", AJ_USE_WRITE),
    PLAIN("lchown", AJ_USE_WRITE),
    AT("fchownat", AJ_USE_WRITE),
    PLAIN("setxattr", AJ_USE_WRITE),
    PLAIN("lsetxattr", AJ_USE_WRITE),
    PLAIN("utime", AJ_USE_WRITE),
    PLAIN("utimes", AJ_USE_WRITE),
    AT("utimensat", AJ_USE_WRITE),
    PLAIN("mkdir", AJ_USE_ADD),
    AT("mkdirat", AJ_USE_ADD),
    PLAIN("mknod", AJ_USE_ADD),
    AT("mknodat", AJ_USE_ADD),
    { "symlink", FALSE, .path = 1, .use = AJ_USE_ADD },
    { "symlinkat", TRUE, .path = 2, .use = AJ_USE_ADD },
    PLAIN("link", AJ_USE_READ, 1, AJ_USE_ADD),
    AT("linkat", AJ_USE_READ, 3, AJ_USE_ADD),
    PLAIN("unlink", AJ_USE_REMOVE),
    PLAIN("rmdir", AJ_USE_REMOVE),
    AT("unlinkat", AJ_USE_REMOVE),
    PLAIN("rename", AJ_USE_REMOVE, 1, AJ_USE_ADD),
    AT("renameat", AJ_USE_REMOVE, 3, AJ_USE_ADD),
    AT("renameat2", AJ_USE_REMOVE, 3, AJ_USE_ADD),
    { 0 },
};
