/* The steps of building walls that the back ends share. They run in the jail's first process. */
#pragma once

#include "common/address.h"
#include "common/landlock.h"
#include "jail/launch.h"

typedef struct {
    const AjLaunch *launch;
    int control;
    uid_t uid; /* the user's ids outside the jail */
    gid_t gid;
    const char *init_path;
    int init; /* agentjail-init's file; the back end must let it be executed */
    AjLandlock landlock;
} AjWalls;

/* Unless `done`, fails with "cannot STEP" and the text of errno. */
gboolean aj_walls_require(gboolean done, const char *step, GError **error);

/* Leaves the user's session, closes the inherited descriptors, and opens walls->init. */
gboolean aj_walls_begin(AjWalls *walls, GError **error);

/* Sends `fd` to the supervisor, and closes it. -1 means that `error` is set already. */
gboolean aj_walls_send(const AjWalls *walls, AjInitKind kind, guint32 id, int fd, GError **error);

/* Opens `path`, and sends it as a handle. */
gboolean aj_walls_send_handle(const AjWalls *walls, AjHandle handle, const char *path, int flags,
                              GError **error);

/* Returns a Unix socket that listens at `path` in the jail's root, and lets the jail use it. */
int aj_walls_listen(AjWalls *walls, int root, const char *path, int type, GError **error);

/* Sends TCP listeners on `v4` and, unless the kernel lacks IPv6, on ::1. */
gboolean aj_walls_send_relay(const AjWalls *walls, const AjAddress *v4, guint16 port,
                             GError **error);

/* Replaces each standard stream that is a terminal by a new one, and sends its master side. */
gboolean aj_walls_make_terminal(AjWalls *walls, GError **error);
