/*
 * A run's logins: those in the files that `login` rules name, and those made in the jail, which
 * are kept in the private directory. Each one's access token is in the secret table.
 */
#pragma once

#include <sys/stat.h>

#include "plan/plan.h"
#include "protocol/login.h"
#include "secrets/table.h"

enum {
    AJ_LOGIN_MAX_FILE = 1024 * 1024,
};

typedef struct {
    const AjSeed *seed; /* NULL for the logins made in the jail */
    int directory;      /* what `path` is relative to */
    const char *path;
    GPtrArray *descriptions;
    GPtrArray *logins; /* AjLogin */
    char *shown;       /* the text with placeholders; NULL if there is none */
    struct stat status;
    gboolean is_masked;     /* the jail sees its directory, and replacing it would drop the mask */
    gboolean is_unreadable; /* the logins are then those that were last read */
    gboolean is_shown;      /* the jail's copy has had the latest change from outside */
} AjLoginFile;

typedef struct {
    GStrv fields;
    AjLoginFile *file; /* NULL for one that only says where a new login can be made */
    char *own_hosts;   /* as its profile lists them */
    GArray *hosts;     /* AjSecretHost: where its access token may go */
    GArray *endpoints; /* AjSecretHost. Without a path, the server's metadata must name one. */
} AjLogin;

typedef struct AjLogins {
    const AjPolicy *policy; /* the latest: see aj_logins_rebind() */
    AjSecretTable *table;
    GPtrArray *files;    /* the kept one is last */
    GPtrArray *vacant;   /* the AjLogins without a file */
    GPtrArray *all;      /* those, then each file's; any call below may free them */
    GHashTable *aliases; /* a stem → the placeholders that its access token has had */
} AjLogins;

AjLogins *aj_logins_new(const AjPlan *plan, AjSecretTable *table, GError **error);
void aj_logins_free(AjLogins *logins);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjLogins, aj_logins_free)

AjLoginFile *aj_logins_kept(const AjLogins *logins);

/* Reads the kept logins, which are in the jail's private directory. */
void aj_logins_open_kept(AjLogins *logins, int directory);

/* Binds each login as `policy` would have at the start. Call it whenever the policy is replaced. */
void aj_logins_rebind(AjLogins *logins, const AjPolicy *policy);

/* Reads each file that has changed. */
void aj_logins_catch_up(AjLogins *logins);

const AjLogin *aj_logins_find(const AjLogins *logins, const char *stem);

/* Whether this run has had the placeholder for an access token, even if its login is gone. */
gboolean aj_logins_gave_out(const AjLogins *logins, const char *placeholder);

/*
 * Writes the members that `update` has into the entry that it names. With `replaces`, no other
 * member of the entry stays. Returns the login, which is NULL if no token is left, or on failure.
 */
const AjLogin *aj_logins_store(AjLogins *logins, AjLoginFile *file, GStrv update, gboolean replaces,
                               GError **error);

/* Appends the file's descriptions to `first`, as arguments for agentjail-parse. */
GStrv aj_login_file_arguments(const AjLoginFile *file, const char *const *first);

/* The end of a message: the line that gives the jail the real file. */
char *aj_login_file_cure(const AjLogins *logins, const AjLoginFile *file);

/* The name under which a [secrets] rule binds the login, or NULL. */
char *aj_login_secret_name(GStrv login);
