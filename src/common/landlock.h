/* A Landlock ruleset that handles every file right and scope that the kernel knows. */
#pragma once

#include <glib.h>

enum {
    AJ_LANDLOCK_ABI_RENAME = 2,
    AJ_LANDLOCK_ABI_TRUNCATE = 3,
    AJ_LANDLOCK_ABI_PORTS = 4,
    AJ_LANDLOCK_ABI_DEVICE_IOCTL = 5,
    AJ_LANDLOCK_ABI_SCOPES = 6,
    AJ_LANDLOCK_ABI_UNIX_SOCKETS = 9,
};

typedef enum {
    AJ_ACCESS_LIST = 1 << 0,
    AJ_ACCESS_READ = 1 << 1, /* and list and execute */
    AJ_ACCESS_OVERWRITE = 1 << 2,
    AJ_ACCESS_CHANGE = 1 << 3, /* and make, remove and move */
    AJ_ACCESS_DEVICE = 1 << 4,
    AJ_ACCESS_CONNECT = 1 << 5, /* to a Unix socket whose server is outside */
} AjAccess;

typedef struct {
    int fd;
    guint64 handled;
} AjLandlock;

/* The kernel's ABI, or 0 with an error. */
int aj_landlock_abi(GError **error);

gboolean aj_landlock_begin(AjLandlock *landlock, int abi, GError **error);

/* `name` is for the error message. */
gboolean aj_landlock_allow(AjLandlock *landlock, int fd, AjAccess access, const char *name,
                           GError **error);

/* Sets no_new_privs, confines the calling thread and closes the ruleset. */
gboolean aj_landlock_enforce(AjLandlock *landlock, GError **error);

/* Like aj_landlock_begin(), but also forbids every TCP bind and connect. Needs ABI 4. */
gboolean aj_landlock_begin_offline(AjLandlock *landlock, int abi, GError **error);

/* Moves the calling thread into a nested domain, so it cannot signal the enclosing one. */
gboolean aj_landlock_step_down(GError **error);
