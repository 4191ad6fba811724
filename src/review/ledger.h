/*
 * How each of the user's files stood when the jail first changed it. Starting a review copies
 * nothing, so this is noted when a run ends; what the user did during it shows in the file's times.
 */
#pragma once

#include "changes/changes.h"

typedef struct AjLedger AjLedger;

AjLedger *aj_ledger_load(const AjReview *review, GError **error);
void aj_ledger_free(AjLedger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjLedger, aj_ledger_free)

/* `git status` replaces the index, so the one that a run began with is kept open. Takes `fd`. */
void aj_ledger_give_index(AjLedger *ledger, const AjReview *review, int fd);

/* The user's file at this path has been replaced by `apply`. */
void aj_ledger_settle(AjLedger *ledger, const char *path);

/* Notes what is new to it, finds the conflicts, and takes back what only the user has changed. */
void aj_ledger_compare(AjLedger *ledger, AjChanges *changes);

/* Keeps what it knows of `kept`, which are AjChange. */
gboolean aj_ledger_save(const AjLedger *ledger, const AjReview *review, const GPtrArray *kept,
                        GError **error);
