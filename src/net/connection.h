/* A connection out of the jail, and the table of those that are in progress. */
#pragma once

#include "decide/decide.h"
#include "net/gate/gate.h"

/* Where a connection is. One that passes through the keeper is in the broker at the same time. */
typedef enum {
    AJ_STAGE_QUESTION, /* waiting for the user; its name has not been resolved */
    AJ_STAGE_KEEPER,
    AJ_STAGE_BROKER,
    AJ_STAGE_COUNT,
} AjStage;

/* Reference-counted. The table holds a reference while the connection is in any stage. */
typedef struct {
    guint32 id;   /* given at the first stage; the same for the broker and the keeper */
    guint stages; /* a bit for each AjStage */
    AjDial dial;
    char *name; /* NULL if an address or localhost was dialled */
    char *site; /* the host of the secrets that it may carry, or NULL */
    char *subject;
    const AjRule *rule;
    char *cure;        /* as in AjAction */
    GArray *addresses; /* of AjAddress: those of the name that it may use, once resolved */
    gboolean needs_answer;
    gboolean is_allowed_once;
    gboolean is_cut;
    gboolean has_plain_secret; /* the keeper may send a secret on it without TLS */
    const char *answered_by;
    AjPending *pending;
    struct AjNetwork *network; /* set with `client` */
    int client; /* the jail's side, until the broker takes it; reset if the connection is freed */
} AjConnection;

typedef struct {
    GHashTable *by_id;
    guint32 last_id;
    guint count[AJ_STAGE_COUNT];
} AjConnectionTable;

AjConnection *aj_connection_new(const AjDial *dial);
void aj_connection_unref(AjConnection *connection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjConnection, aj_connection_unref)

/* Borrows the connection's texts. `reason` may be NULL. */
AjAction aj_connection_to_action(const AjConnection *connection, const char *reason);

void aj_connection_table_init(AjConnectionTable *table);
void aj_connection_table_clear(AjConnectionTable *table);

void aj_connection_table_enter(AjConnectionTable *table, AjConnection *connection, AjStage stage);
void aj_connection_table_leave(AjConnectionTable *table, AjConnection *connection, AjStage stage);
void aj_connection_table_leave_all(AjConnectionTable *table, AjStage stage);

/* A reference to each connection, so that the table may change meanwhile. */
GPtrArray *aj_connection_table_list(const AjConnectionTable *table);

/* NULL unless the connection is in `stage`, so a helper can name only its own connections. */
AjConnection *aj_connection_table_find(const AjConnectionTable *table, guint32 id, AjStage stage);
