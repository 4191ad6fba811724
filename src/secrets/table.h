/* A run's secrets, each with its placeholder and the hosts that may get it. */
#pragma once

#include "policy/secrets.h"

typedef struct {
    const char *name;   /* a variable's name, or a member's path in its file */
    const char *source; /* the real path of its file; NULL for the environment */
    const char *placeholder;
    const char *value;
    const char *hosts;  /* as aj_secret_hosts_parse() takes them; NULL or "" if it is unbound */
    const char *header; /* a header that may carry it besides the usual ones, or NULL */
    /* For a redacted value that can go in a header: what decides its hosts. Otherwise NULL. */
    const char *key;      /* the last part of its name */
    const char *url;      /* the one that it belongs to, or "" */
    gboolean is_variable; /* a [secrets] rule took it from the environment, or from `command` */
    const AjRule *command;
} AjSecret;

typedef struct {
    AjSecret secret;
    GArray *hosts; /* AjSecretHost */
} AjSecretEntry;

typedef struct AjSecretTable {
    GPtrArray *entries; /* AjSecretEntry; any change to the table may free them */
} AjSecretTable;

AjSecretTable *aj_secret_table_new(void);
void aj_secret_table_free(AjSecretTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjSecretTable, aj_secret_table_free)

/* Copies the secret, in place of any that has the same placeholder. */
void aj_secret_table_put(AjSecretTable *table, const AjSecret *secret);

/* Replaces the entry's hosts. `hosts` may be NULL. */
void aj_secret_entry_bind(AjSecretEntry *entry, const char *hosts);

/* Removes the secrets of one file. */
void aj_secret_table_forget(AjSecretTable *table, const char *source);

/* The same, but it returns them in a table of their own. */
AjSecretTable *aj_secret_table_take(AjSecretTable *table, const char *source);
